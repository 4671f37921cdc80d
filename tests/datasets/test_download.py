"""Downloads, from a server that these tests start on this machine."""

import gzip
import hashlib
import logging
import socket
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pytest

from dunnock.core.errors import DunnockError
from dunnock.datasets import retries, transfer
from dunnock.datasets.catalogue import DataFile, DataSet, catalogue, is_present
from dunnock.datasets.download import fetch, resolve
from dunnock.datasets.hub import fetch_model

TEXT = b"text,label\nhello,greeting\n" * 5000
COMPRESSED = gzip.compress(TEXT)
SHA256 = f"sha256:{hashlib.sha256(TEXT).hexdigest()}"
PAGES = {
    "/plain": TEXT,
    "/packed.gz": COMPRESSED,
    "/changed": TEXT.upper(),
    "/cut": TEXT,
    "/cut.gz": COMPRESSED,
    "/portal.gz": b"<html>Please log in</html>",
}
FAILURES: list[tuple[int, str]] = []
"""The status and Retry-After of the next responses. With status 200, the body is truncated."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if FAILURES:
            status, retry_after = FAILURES.pop(0)
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.send_header("Content-Length", "200" if status == 200 else "100")
            self.end_headers()
            self.wfile.write(b"x" * 100)
            return
        if self.path not in PAGES:
            self.send_error(404)
            return
        body = PAGES[self.path]
        self.send_response(200)
        if self.path != "/packed.gz":  # Content-Length is optional.
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if "cut" in self.path else body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@pytest.fixture(scope="module")
def server_url() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def data_directory(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """The directory of the set "toy". The real catalogue is cleared to prevent real downloads."""
    monkeypatch.setenv("DUNNOCK_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    catalogue().clear()
    yield tmp_path / "toy"
    catalogue.cache_clear()


@pytest.fixture(autouse=True)
def delays(monkeypatch: pytest.MonkeyPatch) -> list[float]:
    """The seconds slept between attempts, with the clock fixed at the epoch."""
    recorded: list[float] = []
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=recorded.append, time=lambda: 0))
    FAILURES.clear()
    return recorded


def register_data_set(urls: dict[str, str], checksum: str = SHA256) -> None:
    files = tuple(DataFile(name, url, checksum) for name, url in urls.items())
    catalogue()["toy"] = DataSet("toy", "classify", "Greetings.", "CC0", "The toy makers", files)


def test_fetch_downloads_quietly_and_gives_credit(
    server_url: str,
    data_directory: Path,
    caplog: pytest.LogCaptureFixture,
    capsys: pytest.CaptureFixture[str],
) -> None:
    register_data_set({"train.csv": f"{server_url}/plain", "test.csv": f"{server_url}/packed.gz"})
    with caplog.at_level(logging.INFO, "dunnock"):
        paths = fetch("toy")
    assert paths == [data_directory / "train.csv", data_directory / "test.csv.gz"]
    assert [path.read_bytes() for path in paths] == [TEXT, COMPRESSED]
    assert is_present("toy")
    assert "Licence: CC0. Credit: The toy makers." in caplog.text
    assert "━" not in "".join(capsys.readouterr())


def test_a_terminal_gets_a_progress_bar(
    server_url: str, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    register_data_set({"train.csv": f"{server_url}/plain"})
    fetch("toy")
    out, err = capsys.readouterr()
    assert out == ""
    assert "130.0/130.0 kB" in err


@pytest.mark.parametrize(("name", "content"), [("a.csv", TEXT), ("a.csv.gz", COMPRESSED)], ids=len)
def test_a_local_copy_is_used_and_verified(
    server_url: str, data_directory: Path, name: str, content: bytes
) -> None:
    register_data_set({"a.csv": f"{server_url}/missing"})
    data_directory.mkdir()
    (data_directory / name).write_bytes(content)
    assert fetch("toy") == [data_directory / name]
    (data_directory / name).write_bytes(content[:-9])
    with pytest.raises(DunnockError, match=r"wrong checksum.*Move or delete it"):
        fetch("toy")


def test_a_one_file_set_with_a_checksum_of_compressed_bytes(
    server_url: str, data_directory: Path
) -> None:
    register_data_set(
        {"toy.txt.gz": f"{server_url}/packed.gz"}, f"md5:{hashlib.md5(COMPRESSED).hexdigest()}"
    )
    downloaded, cached = resolve("toy"), resolve("toy")
    assert downloaded == cached == data_directory / "toy.txt.gz"


def test_resolve_fetches_only_the_named_file(server_url: str, data_directory: Path) -> None:
    register_data_set({"train.csv": f"{server_url}/plain", "test.csv": f"{server_url}/plain"})
    for source in ("", "toy", "toy/dev.csv", "toy/../toy/test.csv", "/toy/test.csv", "mine.csv"):
        assert resolve(source) is None
    assert (
        [resolve("toy/test.csv")] == list(data_directory.iterdir()) == [data_directory / "test.csv"]
    )
    assert not is_present("toy")


@pytest.mark.parametrize("page", ["missing", "changed", "portal.gz"])
def test_bad_response_leaves_no_file(server_url: str, data_directory: Path, page: str) -> None:
    register_data_set({"train.csv": f"{server_url}/{page}"})
    with pytest.raises(DunnockError, match="Error 404" if page == "missing" else "wrong checksum"):
        fetch("toy")
    assert list(data_directory.iterdir()) == []


@pytest.mark.parametrize("cause", ["refused", "timed out"])
def test_connection_failure_names_the_destination(
    data_directory: Path, monkeypatch: pytest.MonkeyPatch, cause: str
) -> None:
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 0.1)
    with socket.socket() as unresponsive:
        unresponsive.bind(("127.0.0.1", 0))
        if cause == "timed out":
            unresponsive.listen()
        register_data_set(
            {"train.csv": f"http://127.0.0.1:{unresponsive.getsockname()[1]}/train.csv"}
        )
        with pytest.raises(DunnockError, match=rf"{cause}.*save it as .*train\.csv"):
            fetch("toy")
    assert list(data_directory.iterdir()) == []


def test_unwritable_directory_names_the_environment_variable(
    server_url: str, data_directory: Path
) -> None:
    register_data_set({"train.csv": f"{server_url}/plain"})
    data_directory.touch()
    with pytest.raises(DunnockError, match=r"Cannot write .* Set DUNNOCK_DATA"):
        fetch("toy")


@pytest.mark.parametrize(
    ("failures", "expected"),
    [
        ([(429, "7")], [7]),
        ([(503, ""), (503, "soon"), (502, "-1")], [1, 2, 4]),
        ([(503, "Thu, 01 Jan 1970 00:00:09 GMT"), (429, "Thu Jan  1 00:00:05 1970")], [9, 5]),
        ([(200, "")], [1]),
    ],
)
def test_transient_failures_are_retried(
    server_url: str, delays: list[float], failures: list[tuple[int, str]], expected: list[float]
) -> None:
    register_data_set({"train.csv": f"{server_url}/plain"})
    FAILURES.extend(failures)
    assert fetch("toy")[0].read_bytes() == TEXT
    assert delays == expected


@pytest.mark.parametrize(
    ("failure", "message", "expected"),
    [
        ((503, "1"), "HTTP Error 503", [1, 1, 1]),
        ((429, "3600"), r"Error 429.*Retry-After: 3600", []),
        ((403, "1"), "Error 403", []),
    ],
)
def test_retries_are_bounded(
    server_url: str,
    delays: list[float],
    failure: tuple[int, str],
    message: str,
    expected: list[float],
) -> None:
    register_data_set({"train.csv": f"{server_url}/plain"})
    FAILURES.extend([failure] * 9)
    with pytest.raises(DunnockError, match=message):
        fetch("toy")
    assert delays == expected


@pytest.mark.parametrize("page", ["cut", "cut.gz"])
def test_a_truncated_response_is_not_a_checksum_error(
    server_url: str, data_directory: Path, page: str
) -> None:
    register_data_set({"train.csv": f"{server_url}/{page}"})
    missing_bytes = len(PAGES[f"/{page}"]) - 100
    with pytest.raises(DunnockError, match=f"connection closed.* {missing_bytes:,} bytes missing"):
        fetch("toy")
    assert list(data_directory.iterdir()) == []


def test_a_hub_model_is_retried(
    server_url: str, delays: list[float], monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server_url)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    FAILURES.extend([(429, "7")] * 9)
    with pytest.raises(DunnockError, match="429 Too Many Requests"):
        fetch_model("a/b")
    assert delays == [7, 7, 7]
