"""Stalled, oversized and unusual requests, sent over raw sockets."""

import json
import re
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse

import pytest
from servers import create_client, run_server, wait_until

import dunnock
from dunnock.server import connections
from dunnock.server.parsing import MAX_HEADER_BYTES

PREDICT_PATH = "/v1/models/classify/predict"
HEALTH_HEADERS = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
PREDICT_HEADERS = b"POST %b HTTP/1.1\r\nHost: localhost\r\n" % PREDICT_PATH.encode()
PARTIAL_BODY = PREDICT_HEADERS + b"Content-Length: 60000\r\n\r\n{"


@pytest.fixture(scope="module")
def models(get_model_path):
    return {"classify": dunnock.load(get_model_path("classify"), threads=1)}


@pytest.fixture(scope="module")
def client(models):
    with run_server(models, queue=2) as client:
        yield client


@pytest.fixture
def shorten_timeout(monkeypatch):
    """Return a function to call after a test's set-up, which must not run into the timeout."""
    monkeypatch.setattr(connections, "CHECK_INTERVAL", 0.02)
    monkeypatch.setattr(connections, "CLIENT_TIMEOUT", 600)
    return lambda: monkeypatch.setattr(connections, "CLIENT_TIMEOUT", 0.3)


@contextmanager
def open_connection(client, data=b""):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(data)
        yield connection


def read_response(connection):
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def test_idle_connection_is_closed(client, shorten_timeout):
    with open_connection(client) as unused, open_connection(client) as kept_alive:
        kept_alive.sendall(HEALTH_HEADERS + b"\r\n")
        assert read_response(kept_alive)[0] == 200
        shorten_timeout()
        assert unused.recv(1) == kept_alive.recv(1) == b""


def test_pipelined_requests_are_all_answered(client):
    request = HEALTH_HEADERS + b"\r\n"
    requests = request * 2 + HEALTH_HEADERS + b"Connection: close\r\n\r\n"
    with open_connection(client, requests) as connection, connection.makefile("rb") as stream:
        assert stream.read().count(b'"alive"') == 3


@pytest.mark.parametrize("prefix", [HEALTH_HEADERS + b"X: ", PARTIAL_BODY], ids=["headers", "body"])
def test_slow_request_gets_408(prefix, client, shorten_timeout):
    with open_connection(client, prefix) as connection:
        shorten_timeout()
        with suppress(ConnectionError):
            for _ in range(600):
                if select.select([connection], [], [], 0.05)[0]:
                    break
                connection.sendall(b" ")
            else:
                pytest.fail("The server did not respond while the request was arriving.")
        assert read_response(connection)[0] == 408


def test_slow_body_after_error_response_is_closed(client, shorten_timeout):
    with open_connection(
        client, PREDICT_HEADERS + b"Content-Length: 99999999\r\n\r\n"
    ) as connection:
        assert read_response(connection)[0] == 413
        shorten_timeout()
        with suppress(ConnectionError):
            for _ in range(600):
                connection.sendall(b" ")
                time.sleep(0.05)
            pytest.fail("The connection is still open.")


def test_client_that_reads_no_response_is_disconnected(client, shorten_timeout):
    request = b"GET /page.css HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with open_connection(client, request * 2000) as connection, suppress(ConnectionError):
        shorten_timeout()
        for _ in range(600):
            connection.sendall(b"\r\n")
            time.sleep(0.05)
        pytest.fail("The connection is still open.")


def test_steady_upload_and_slow_model_outlast_client_timeout(models, shorten_timeout, monkeypatch):
    predict = models["classify"].predict
    with run_server(models) as client:
        monkeypatch.setattr(
            models["classify"], "predict", lambda *args: time.sleep(0.6) or predict(*args)
        )
        monkeypatch.setattr(connections, "MIN_BODY_RATE", 1)
        body = json.dumps({"texts": ["parcel " * 200]}).encode()
        headers = PREDICT_HEADERS + b"Content-Length: %d\r\n\r\n" % len(body)
        with open_connection(client, headers) as connection:
            for offset in range(0, len(body), 100):
                connection.sendall(body[offset : offset + 100])
                time.sleep(0.06)
                if offset == 500:
                    shorten_timeout()
            assert read_response(connection)[0] == 200


@pytest.mark.parametrize(
    "prefix", [b"", HEALTH_HEADERS, PARTIAL_BODY], ids=["idle", "headers", "body"]
)
def test_stalled_connections_are_evicted_and_do_not_fill_queue(prefix, client, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 16)
    monkeypatch.setattr(connections, "CLIENT_TIMEOUT", 600)
    with ExitStack() as stack:
        stalled = [stack.enter_context(open_connection(client, prefix)) for _ in range(40)]
        wait_until(lambda: len(select.select(stalled, [], [], 0)[0]) >= 24)
        with create_client(client.base_url) as new_client:
            assert new_client.get("/health").is_success
            assert new_client.post(PREDICT_PATH, json={"texts": ["parcel"]}).is_success


@pytest.mark.parametrize(
    "request_bytes",
    [
        HEALTH_HEADERS + b"X: " + b"a" * 2_000_000 + b"\r\n\r\n",
        HEALTH_HEADERS + b"X: a\r\n" * 20_000 + b"\r\n",
        b"GET /" + b"a" * 100_000,
        PREDICT_HEADERS + b"Transfer-Encoding: chunked\r\n\r\n0\r\nX: " + b"a" * 140_000,
    ],
    ids=["value", "count", "url", "trailer"],
)
def test_oversized_headers_get_431(request_bytes, client):
    with open_connection(client) as connection:
        with suppress(ConnectionError):
            connection.sendall(request_bytes)
        status, body = read_response(connection)
    assert status == 431
    assert str(MAX_HEADER_BYTES) in body["detail"]


def test_header_limit_applies_to_each_request_separately(client):
    request = (HEALTH_HEADERS + b"X: ").ljust(MAX_HEADER_BYTES - 4, b"a") + b"\r\n\r\n"
    with open_connection(client) as connection:
        for _ in range(3):
            connection.sendall(request)
            assert read_response(connection)[0] == 200


def test_invalid_http_gets_json_400(client):
    with open_connection(client, b"not HTTP\r\n\r\n") as connection:
        assert read_response(connection) == (400, {"detail": "The request is not valid HTTP."})


@pytest.mark.parametrize(
    ("version", "connection_header"),
    [("1.0", "Upgrade"), ("1.1", "Upgrade"), ("1.1", "close, Upgrade")],
)
@pytest.mark.parametrize("word_count", [1, 12_000])
def test_upgrade_is_declined(version, connection_header, word_count, client):
    text = "parcel " * word_count
    body = json.dumps({"texts": [text]})
    request = (
        f"POST {PREDICT_PATH} HTTP/{version}\r\nHost: localhost\r\nConnection: "
        f"{connection_header}\r\n"
        f"Upgrade: h2c\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )
    with open_connection(client, request.encode()) as connection:
        status, response = read_response(connection)
    assert (status, response["results"][0]["text"]) == (200, text)


BLOCKING_SERVER = """
import resource, sys, threading
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
from dunnock.cli.main import main
from dunnock.server.worker import Worker

def block_forever(*args):
    print("blocked", file=sys.stderr)
    threading.Event().wait()

Worker._predict_json_items = block_forever
main()
"""


def test_command_survives_descriptor_limit_and_abandons_timed_out_work(get_model_path):
    path = get_model_path("classify")
    command = [sys.executable, "-c", BLOCKING_SERVER, "serve", path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            assert server.stderr.readline() == "Ready.\n"
            with create_client(url) as client, ExitStack() as stack:
                for _ in range(150):
                    stack.enter_context(open_connection(client))
                assert client.get("/health").is_success
                request = {"texts": ["parcel " * 2000], "timeout": 1}
                response = client.post(f"/v1/models/{path.stem}/predict", json=request)
                assert (response.status_code, server.stderr.readline()) == (504, "blocked\n")
                server.send_signal(signal.SIGTERM)
                assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()
