"""Server load tests with wrk, compared with fastText behind FastAPI. Needs `wrk` and Linux."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.classify import BANKING, NEWS, train_fasttext
from benchmarks.common import (
    BENCHMARK_DIRECTORY,
    PEER_PYTHON,
    ROUNDS,
    TEMP_DIRECTORY,
    print_row,
    print_table_header,
    train_temporary_model,
)

DURATION_SECONDS, SOAK_MINUTES = 10, 10
SERVER_CPU, CLIENT_CPU = (f"{sorted(os.sched_getaffinity(0))[index]}" for index in (0, -1))
_WRK_SCRIPT = """
local requests, sent = {}, 0
init = function()
  for body in io.lines(%s) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
request = function() sent = sent + 1; return requests[sent %% #requests + 1] end
"""


@contextmanager
def run_server(*command):
    """Run a server on one CPU. Yield its URL and process once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["taskset", "-c", SERVER_CPU, *map(str, command), "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            url, is_ready = f"http://127.0.0.1:{port}", False
            while not is_ready:
                assert process.poll() is None, f"{command} failed"
                time.sleep(0.2)
                with suppress(httpx.TransportError):
                    is_ready = httpx.get(f"{url}/ready", trust_env=False).is_success
            yield url, process
        finally:
            process.terminate()


def run_dunnock_server(*models, limits=()):
    return run_server(*limits, sys.executable, "-m", "dunnock", "serve", *models)


def get_predict_url(url, model):
    return f"{url}/v1/models/{Path(model).stem}/predict"


def run_wrk(url, seconds, texts_per_request=1):
    """Cycle through Banking77's test texts. Return requests per second, p99 and failure count."""
    texts = [example.text for example in BANKING.read_examples(BANKING.test)]
    bodies = (
        json.dumps({"texts": texts[start : start + texts_per_request]})
        for start in range(0, len(texts), texts_per_request)
    )
    (TEMP_DIRECTORY / "bodies").write_text("\n".join(bodies))
    (TEMP_DIRECTORY / "post.lua").write_text(
        _WRK_SCRIPT % json.dumps(str(TEMP_DIRECTORY / "bodies"))
    )
    options = ["-t1", "-c64", f"-d{seconds}s", "--latency", "-s", TEMP_DIRECTORY / "post.lua", url]
    output = subprocess.check_output(["taskset", "-c", CLIENT_CPU, "wrk", *options], text=True)
    error_lines = " ".join(re.findall(r"(?:Non-2xx or 3xx responses|Socket errors):(.*)", output))
    rate, p99 = (re.search(rf"{name}\s+(\S+)", output)[1] for name in ("Requests/sec:", " 99%"))
    return float(rate), p99, sum(map(int, re.findall(r"\d+", error_lines)))


def read_memory_megabytes(process, field):
    return (
        int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        // 1024
    )


def benchmark_speed():
    model = train_temporary_model(BANKING, "fast", 0)
    peer = PEER_PYTHON, BENCHMARK_DIRECTORY / "peers/serve_fasttext.py", train_fasttext(BANKING)[0]
    print_table_header("Texts per request", "dunnock", "p99", "FastAPI + fastText", "p99", "Ratio")
    with run_dunnock_server(model) as (url, _), run_server(*peer) as (peer_url, _):
        for texts_per_request in (1, 32):
            urls = get_predict_url(url, model), f"{peer_url}/predict"
            rounds = [
                [run_wrk(target_url, DURATION_SECONDS, texts_per_request) for target_url in urls]
                for _ in range(ROUNDS)
            ]
            (rate, p99, failed), (peer_rate, peer_p99, peer_failed) = map(
                max, zip(*rounds, strict=True)
            )
            assert failed == peer_failed == 0
            print_row(
                texts_per_request,
                f"{rate:,.0f}",
                p99,
                f"{peer_rate:,.0f}",
                peer_p99,
                f"{rate / peer_rate:.1f}x",
            )


def run_soak_test():
    model = train_temporary_model(BANKING, "fast", 0)
    print_table_header("Minute", "Requests", "Failed", "Resident MB")
    with run_dunnock_server(model) as (url, process):
        for minute in range(1, SOAK_MINUTES + 1):
            rate, _, failed = run_wrk(get_predict_url(url, model), 60)
            print_row(minute, f"{60 * rate:,.0f}", failed, read_memory_megabytes(process, "VmRSS"))


def benchmark_largest_request():
    """Measure the worst latency of health checks and short requests during a maximum-size request.

    The server's data segment is limited to 512 MB. Library pages count only towards the peak RSS.
    """
    news = " ".join(example.text for example in NEWS.read_examples(NEWS.train))
    tagger = BENCHMARK_DIRECTORY.parent / "tests/stored/format-1-tag-fast.dunnock"
    print_table_header(
        "Model", "Status", "Seconds", "Slowest health check", "Slowest short request", "Peak MB"
    )
    for name, model, text in (
        ("classify", train_temporary_model(BANKING, "fast", 0), news * 4),
        ("tag", tagger, news * 4),
        ("tag, every other word a span", tagger, "to Oslo " * 625_000),
        ("`en`", "en", news * 4),
    ):
        body = json.dumps({"texts": [text[:5_000_000]]})
        with (
            run_dunnock_server(model, limits=["prlimit", f"--data={512 * 2**20}"]) as (
                url,
                process,
            ),
            httpx.Client(trust_env=False, timeout=99) as client,
            ThreadPoolExecutor(1) as pool,
        ):
            large_request, latencies = (
                pool.submit(client.post, get_predict_url(url, model), content=body),
                [],
            )
            while not large_request.done():
                short_response = client.post(
                    get_predict_url(url, model), json={"texts": ["Where is my card?"]}
                )
                responses = client.get(f"{url}/health"), short_response
                latencies.append(
                    [response.raise_for_status().elapsed.total_seconds() for response in responses]
                )
                time.sleep(0.01)
            max_latencies = (
                f"{1000 * max(durations):.0f} ms" for durations in zip(*latencies, strict=True)
            )
            seconds = f"{large_request.result().elapsed.total_seconds():.1f}"
            print_row(
                name,
                large_request.result().status_code,
                seconds,
                *max_latencies,
                read_memory_megabytes(process, "VmHWM"),
            )
