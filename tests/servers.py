"""Test servers on a free loopback port."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx

from dunnock.server.settings import ServeSettings
from dunnock.server.startup import create_server


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"The condition is still false after {timeout} seconds."
        time.sleep(0.01)


def create_client(url):
    return httpx.Client(base_url=url, timeout=60, trust_env=False)


@contextmanager
def run_server(models, runs=None, *, wait=True, port=0, **settings):
    server = create_server(models, ServeSettings.build(settings), runs)
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with create_client(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
                wait_until(lambda: not wait or client.get("/ready").is_success)
                yield client
        finally:
            server.should_exit = True
            thread.join(30)
