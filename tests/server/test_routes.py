import asyncio
import gc
import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import samples
from prometheus_client.parser import text_string_to_metric_families
from samples import EDGE_CASE_TEXTS
from servers import create_client, run_server, wait_until

import dunnock
from dunnock.server.schemas import create_response_type
from dunnock.server.shared_timeout import SharedTimeout
from dunnock.server.worker import Worker

PREDICT_PATH = "/v1/models/classify/predict"


@pytest.fixture(scope="module")
def models(get_model_path):
    return {task: dunnock.load(get_model_path(task), threads=1) for task in samples.DATA}


@pytest.fixture(scope="module")
def client(models):
    with run_server(models) as client:
        yield client


def post_texts(client, texts, model="classify", **options):
    body = json.dumps({"texts": texts, **options})
    return client.post(f"/v1/models/{model}/predict", content=body)


def get_metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    matching_samples = (
        sample for family in families for sample in family.samples if sample.name == name
    )
    return sum(
        sample.value for sample in matching_samples if labels.items() <= sample.labels.items()
    )


@pytest.mark.parametrize("task", samples.DATA)
def test_http_matches_python_at_every_size(task, models, client):
    sample_texts = samples.generate_texts(task, 20, seed=1)
    for texts in (
        [],
        [""],
        sample_texts[:1],
        EDGE_CASE_TEXTS,
        ["a", " ".join(sample_texts) * 300, *sample_texts * 50],
    ):
        response = post_texts(client, texts, task).json()
        assert response == {"results": [result.record() for result in models[task].pipe(texts)]}
    create_response_type(models[task]).model_validate(
        post_texts(client, sample_texts, task).json(), strict=True
    )


def test_options_are_top_level_request_fields(models, client):
    options = {"top_k": 2, "explain": True, "min_score": 0.1}
    expected = models["classify"]("my parcel", **options).record()
    assert post_texts(client, ["my parcel"], **options).json()["results"] == [expected]
    assert (
        post_texts(client, ["to Oslo"], "tag", drawing=True).json()["results"][0]["svg"][:4]
        == "<svg"
    )


def test_spans_of_a_very_large_text_are_streamed(models, client, monkeypatch):
    text = " ".join(samples.generate_texts("tag", 6000, seed=2))
    min_score = statistics.median(span.score for span in models["tag"](text).spans)
    expected = models["tag"](text, min_score=min_score).record()
    assert "svg" in post_texts(client, [text], "tag", drawing=True).json()["results"][0]
    monkeypatch.setattr(
        models["tag"], "predict", lambda *_: pytest.fail("`predict` would buffer all spans.")
    )
    assert post_texts(client, [text], "tag", min_score=min_score).json()["results"] == [expected]


def test_openapi_has_schemas_for_each_model(client):
    openapi = client.get("/openapi.json").json()
    schemas = openapi["components"]["schemas"]
    for task, option, field in (
        ("classify", "top_k", "label"),
        ("parse", "sentences", "sentences"),
    ):
        route = openapi["paths"][f"/v1/models/{task}/predict"]["post"]
        request, response = (
            schemas[part["content"]["application/json"]["schema"]["$ref"].split("/")[-1]]
            for part in (route["requestBody"], route["responses"]["200"])
        )
        record = schemas[response["properties"]["results"]["items"]["$ref"].split("/")[-1]]
        assert option in request["properties"]
        assert field in record["required"]


@pytest.mark.parametrize(
    ("body", "status", "fragment"),
    [
        (b"secret", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'["secret"]', 422, "The body"),
        (b'{"text": "secret"}', 422, "texts"),
        (b'{"texts": "secret"}', 422, "texts"),
        (b'{"texts": ["secret", null]}', 422, "texts.1"),
        (b'{"texts": ["secret"], "top_k": -1}', 422, "top_k"),
        (b'{"texts": ["secret"], "sentences": true}', 422, "no field 'sentences'"),
        (b'{"text": ["secret"]}', 422, "Did you mean 'texts'?"),
        (b'{"texts": ["secret \xe9"]}', 400, "not UTF-8"),
        (b'{"texts": ["secret"], "timeout": NaN}', 422, "timeout"),
        (b'{"texts": {"secret": "a"}}', 422, "texts"),
        (b'{"texts": [["secret"]]}', 422, "texts.0"),
    ],
    ids=range(14),
)
def test_invalid_request_error_names_cause_and_omits_text(body, status, fragment, client):
    response = client.post(PREDICT_PATH, content=body)
    assert (response.status_code, fragment in response.json()["detail"]) == (status, True)
    assert "secret" not in response.text


def test_unknown_model_wrong_method_and_model_list(client):
    assert post_texts(client, ["a"], "nobody").status_code == 404
    assert client.get(PREDICT_PATH).status_code == 405
    assert [model["task"] for model in client.get("/v1/models").json()["models"]] == [*samples.DATA]


def test_metrics_count_requests_and_texts(client):
    def get_counts():
        requests = get_metric(client, "dunnock_request_seconds_count", model="tag", status="200")
        return requests, get_metric(client, "dunnock_texts_total", model="tag")

    requests, texts = get_counts()
    post_texts(client, ["a", "b", "c"], "tag")
    assert get_counts() == (requests + 1, texts + 3)


def test_cross_origin_request_is_rejected_unless_allowed(models, client):
    def get_status(client, **headers):
        return client.post(PREDICT_PATH, json={"texts": []}, headers=headers).status_code

    assert get_status(client, origin=str(client.base_url).rstrip("/")) == 200
    assert (
        get_status(client, origin="https://other.example")
        == get_status(client, origin="null")
        == 403
    )
    assert get_status(client, host="other.example", origin="http://other.example") == 403
    with run_server(
        {"classify": models["classify"]}, origins=["https://app.example"]
    ) as cors_client:
        preflight_headers = {
            "origin": "https://app.example",
            "access-control-request-method": "POST",
        }
        allowed_origin = cors_client.options(PREDICT_PATH, headers=preflight_headers).headers[
            "access-control-allow-origin"
        ]
        assert (allowed_origin, get_status(cors_client, origin=allowed_origin)) == (
            "https://app.example",
            200,
        )
        assert get_status(cors_client, origin="https://other.example") == 403


def test_api_key_is_required_except_for_probes_and_static_files(models, tmp_path):
    with run_server({"classify": models["classify"]}, tmp_path, api_key="sesame") as client:
        protected_paths = ["/metrics", "/v1/models", "/v1/runs", "/openapi.json"]
        for authorization in ("", "Bearer wrong", "Basic sesame"):
            client.headers["authorization"] = authorization
            responses = [post_texts(client, ["a"]), *map(client.get, protected_paths)]
            assert {response.status_code for response in responses} == {401}
        assert all(client.get(path).is_success for path in ("/health", "/ready", "/", "/page.js"))
        client.headers["authorization"] = "Bearer sesame"
        assert all(
            response.is_success
            for response in [post_texts(client, ["a"]), *map(client.get, protected_paths)]
        )


class BlockingModel:
    """Records each batch in `seen`, and blocks on a batch whose first text starts with "wait"."""

    def __init__(self, model):
        self._model, self.unblock_event, self.seen = model, threading.Event(), []

    def __getattr__(self, name):
        return getattr(self._model, name)

    def predict(self, texts, options):
        self.seen.append(list(texts))
        if texts[0].startswith("wait"):
            assert self.unblock_event.wait(60)
        if "fail" in texts[0]:
            raise RuntimeError(texts[0])
        return self._model.predict(texts, options)


@pytest.fixture
def start_blocking_server(models, monkeypatch):
    """Use fixed thresholds: no inline mode, 12 tokens per batch, and streaming above 100 tokens."""

    def warm_up(self):
        self.max_inline_tokens, self.max_batch_tokens, self.streaming_threshold, self.is_warm = (
            -1,
            12,
            100,
            True,
        )
        self.model.worker = self

    @contextmanager
    def start_server(**settings):
        model = BlockingModel(models["classify"])
        with run_server({"classify": model}, **settings) as client, ThreadPoolExecutor(12) as pool:
            try:
                yield client, model, pool
            finally:
                model.unblock_event.set()

    monkeypatch.setattr(Worker, "warm_up", warm_up)
    return start_server


def wait_for_requests_in_progress(client, count):
    wait_until(lambda: get_metric(client, "dunnock_requests_in_progress") == count)


def wait_for_queue_length(model, count):
    """Wait until one request is blocked in the model and `count` requests are queued."""
    wait_until(lambda: model.seen and len(model.worker._queue) == count)


def test_queued_requests_are_batched_up_to_token_limit(start_blocking_server):
    with start_blocking_server() as (client, model, pool):
        submitted = []
        for index, text in enumerate(["wait", *(f"parcel {i}" for i in range(6)), "odd"]):
            submitted.append(
                (text, pool.submit(post_texts, client, [text], top_k=int(text == "odd")))
            )
            wait_for_queue_length(model, index)
        model.unblock_event.set()
        assert all(
            response.result().json()["results"][0]["text"] == text for text, response in submitted
        )
        assert list(map(len, model.seen)) == [1, 4, 2, 1]


def test_timed_out_disconnected_and_rejected_requests_are_not_run(start_blocking_server):
    with start_blocking_server(queue=2) as (client, model, pool):
        first = pool.submit(post_texts, client, ["wait"])
        wait_for_queue_length(model, 0)
        assert post_texts(client, ["late"], timeout=0.05).status_code == 504

        with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
            headers = (
                f"POST {PREDICT_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 19\r\n\r\n"
            )
            connection.sendall(headers.encode() + b'{"texts": ["gone"]}')
            wait_for_requests_in_progress(client, 2)
            wait_for_queue_length(model, 1)
            rejected = post_texts(client, ["refused"])
            assert (rejected.status_code, rejected.headers["retry-after"]) == (503, "1")
        wait_for_requests_in_progress(client, 1)
        model.unblock_event.set()
        assert first.result().is_success
        assert post_texts(client, ["next"]).is_success
        assert model.seen == [["wait"], ["next"]]
        assert get_metric(client, "dunnock_request_seconds_count", status="499") == 1


def test_streamed_request_blocks_no_other_and_stops_at_timeout(start_blocking_server):
    with start_blocking_server() as (client, model, pool):
        streamed = pool.submit(post_texts, client, ["wait " * 20] * 50, timeout=1)
        wait_until(lambda: model.seen)
        assert client.get("/health").is_success
        assert post_texts(client, ["short"]).is_success
        assert streamed.result().status_code == 504
        model.unblock_event.set()
        assert post_texts(client, ["x " * 300]).is_success
        # Only one chunk of the streamed request ran.
        assert list(map(len, model.seen)) == [4, 1, 1]


def test_streamed_response_is_aborted_on_failure(start_blocking_server, monkeypatch):
    monkeypatch.setattr("dunnock.server.route.RESPONSE_BUFFER_BYTES", 10)
    with start_blocking_server() as (client, _, _), pytest.raises(httpx.RemoteProtocolError):
        post_texts(client, ["fine " * 100, "fail " * 100])


def test_failure_is_logged_without_input_text(start_blocking_server, caplog):
    with start_blocking_server() as (client, _, _):
        failed = post_texts(client, ["fail: a secret"])
        assert (failed.status_code, post_texts(client, ["fine"]).status_code) == (500, 200)
    assert "RuntimeError" in caplog.text
    assert "a secret" not in caplog.text + failed.text


def test_failure_after_timeout_is_logged_without_input_text(start_blocking_server, caplog):
    with start_blocking_server() as (client, model, _):
        assert post_texts(client, ["wait, fail: a secret"], timeout=0.2).status_code == 504
        model.unblock_event.set()
        assert post_texts(client, ["fine"]).is_success
    gc.collect()
    assert ("RuntimeError" in caplog.text, "a secret" in caplog.text) == (True, False)


def test_missing_body_times_out(start_blocking_server):
    with start_blocking_server(timeout=0.1) as (client, _, _):
        connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)
        with connection:
            connection.sendall(
                f"POST {PREDICT_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
                "9\r\n\r\n".encode()
            )
            assert b" 408 " in connection.recv(1000)


def test_shared_timeout_cancels_only_expired_tasks():
    async def wait_for_event(shared_timeout, event):
        task = shared_timeout.start_timeout()
        try:
            await event.wait()
        finally:
            shared_timeout.stop_timeout(task)

    async def collect_outcomes():
        shared_timeout, never, soon = SharedTimeout(0.02), asyncio.Event(), asyncio.Event()
        soon.set()
        tasks = [
            asyncio.create_task(wait_for_event(shared_timeout, event))
            for event in (soon, never, never)
        ]
        await asyncio.sleep(0)
        tasks[2].cancel()
        await asyncio.sleep(0.01)
        tasks.append(asyncio.create_task(wait_for_event(shared_timeout, never)))
        await asyncio.wait(tasks)
        # No timer is scheduled at this point.
        tasks.append(asyncio.create_task(wait_for_event(shared_timeout, never)))
        return list(map(type, await asyncio.gather(*tasks, return_exceptions=True)))

    timed_out = TimeoutError
    assert asyncio.run(collect_outcomes()) == [
        type(None),
        timed_out,
        asyncio.CancelledError,
        timed_out,
        timed_out,
    ]


def test_buffered_headers_are_flushed_without_a_body(models):
    with run_server({"classify": models["classify"]}) as client:
        for connection in ("keep-alive", "close"):
            client.headers["connection"] = connection
            assert client.head("/openapi.json").status_code == 200
            assert post_texts(client, ["a"]).json()["results"] == [models["classify"]("a").record()]
            assert post_texts(client, None).status_code == 422


def test_oversized_body_is_rejected_before_it_is_read(start_blocking_server):
    with start_blocking_server(max_body=0.001) as (client, model, _):
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
            headers = (
                f"POST {PREDICT_PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\n"
            )
            connection.sendall(headers.encode())
            assert b" 413 " in connection.recv(1000)
        chunked_body = iter([b'{"texts": ["', *[b"x" * 500] * 4, b'"]}'])
        assert client.post(PREDICT_PATH, content=chunked_body).status_code == 413
        assert not model.seen


def test_health_succeeds_and_requests_wait_during_warm_up(models, monkeypatch):
    unblock_event, warm_up = threading.Event(), Worker.warm_up
    monkeypatch.setattr(Worker, "warm_up", lambda self: unblock_event.wait(60) and warm_up(self))
    with run_server({"classify": models["classify"]}, wait=False) as client:
        early_responses = [
            client.get("/health"),
            client.get("/ready"),
            post_texts(client, ["a"], timeout=0.05),
        ]
        threading.Timer(0.1, unblock_event.set).start()
        assert [response.status_code for response in early_responses] == [200, 503, 503]
        assert post_texts(client, ["a"]).is_success
        assert client.get("/ready").is_success


def test_command_runs_without_pytorch_and_shuts_down_gracefully(get_model_path):
    code = "import sys; sys.modules['torch'] = None; from dunnock.cli.main import main; main()"
    command = [sys.executable, "-c", code, "serve", get_model_path("tag"), "--port", "0"]
    environment = os.environ | {"DUNNOCK_API_KEY": "sesame"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            assert server.stderr.readline() == "Ready.\n"
            with create_client(url) as client, ThreadPoolExecutor(1) as pool:
                assert post_texts(client, ["a"], "tag-fast").status_code == 401
                client.headers["authorization"] = "Bearer sesame"
                client.get("/nowhere?text=secret")
                response = pool.submit(
                    post_texts, client, ["a secret to Oslo. " * 30_000], "tag-fast"
                )
                wait_until(lambda: get_metric(client, "dunnock_texts_total"))
                server.send_signal(signal.SIGTERM)
                assert len(response.result().json()["results"][0]["spans"]) >= 30_000
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["en", "--host", "0.0.0.0"], "Set DUNNOCK_API_KEY, or give --no-key"),
        (["a/en.dunnock", "en"], "would both be 'en'"),
        (["en", "--allow-origin", "*"], "is not an origin"),
        (["en", "--allow-origin", "chrome-extension://*"], "is not an origin"),
        (["en", "--language", "en=de"], "The correctors are: none"),
        (["en", "--queue", "0"], "queue cannot be 0"),
        (["missing.dunnock"], "no model file"),
        ([], "nothing to serve"),
    ],
)
def test_command_validates_arguments_before_listening(arguments, message, cli, monkeypatch):
    monkeypatch.delenv("DUNNOCK_API_KEY", raising=False)
    monkeypatch.setattr(
        "dunnock.server.startup._listen", lambda *_: pytest.fail("The server opened a socket.")
    )
    result = cli("serve", *arguments)
    assert (result.status, message in result.err) == (2, True)
