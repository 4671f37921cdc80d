"""Hub addresses, the download filter and error messages, without a network."""

from fnmatch import fnmatch
from pathlib import Path

import httpx2
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from dunnock.core.errors import SettingsError
from dunnock.datasets.hub import fetch_model, fetch_model_file


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("hf://a/b/m.dunnock", ("m.dunnock", "model", None)),
        (str(Path("hf://a/b@v1/x/m.dunnock")), ("x/m.dunnock", "model", "v1")),
        ("hf://a/b@refs/pr/3/m.dunnock", ("m.dunnock", "model", "refs/pr/3")),
        ("hf://a/b@fix%2Fone/m@2.dunnock", ("m@2.dunnock", "model", "fix/one")),
        ("hf://models/a/b/m.dunnock", ("m.dunnock", "model", None)),
        ("hf://datasets/a/b/m.dunnock", ("m.dunnock", "dataset", None)),
    ],
)
def test_addresses_are_parsed(address, expected, monkeypatch):
    def fake_download(repo_id, filename, *, repo_type, revision):
        assert (repo_id, filename, repo_type, revision) == ("a/b", *expected)
        return "cached"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fake_download)
    assert fetch_model_file(address) == Path("cached")


@pytest.mark.parametrize(
    "address", ["hf://", "hf://a", "hf://a/b@v1", "hf://a/b@/m", "hf://buckets/a/b/m"]
)
def test_invalid_address_is_rejected(address):
    with pytest.raises(SettingsError, match="Write hf://OWNER"):
        fetch_model_file(address)


@pytest.mark.parametrize(
    ("error", "cause", "message"),
    [
        (OverflowError("timeout too large"), None, "OverflowError: timeout too large"),
        (OSError(28, "No space left"), None, "No space left"),
        (LocalEntryNotFoundError("miss"), httpx2.ConnectError("refused"), "ConnectError: refused"),
        (OSError("at https://cdn.test/f?Signature=x failed"), None, "cdn.test/f failed"),
    ],
)
def test_a_failed_download_shows_the_underlying_error(error, cause, message, monkeypatch):
    def raise_error(*arguments, **options):
        raise error from cause

    for function in ("hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(f"huggingface_hub.{function}", raise_error)
    with pytest.raises(SettingsError, match=message):
        fetch_model_file("hf://a/b/m.dunnock")
    with pytest.raises(SettingsError, match=message):
        fetch_model("a/b")


def test_tokenizer_files_are_downloaded_and_code_is_not(monkeypatch, tmp_path):
    expected = {"config.json", "model.safetensors", "source.spm", "target.spm", "bpe.codes"}

    def fake_download(name, *, allow_patterns, ignore_patterns):
        for filename in {*expected, "modeling.py", "tf_model.h5"}:
            if any(fnmatch(filename, pattern) for pattern in allow_patterns):
                (tmp_path / "snapshot" / filename).touch()
        return tmp_path / "snapshot"

    (tmp_path / "snapshot").mkdir()
    monkeypatch.setattr("huggingface_hub.snapshot_download", fake_download)
    assert {path.name for path in fetch_model("a/b").iterdir()} == expected
