"""The packaged catalogue is well formed, and cheap to consult."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from dunnock.core.errors import DunnockError
from dunnock.datasets.catalogue import catalogue, data_folder, is_present


def test_every_file_has_its_own_pinned_address_and_checksum() -> None:
    files = [file for data_set in catalogue().values() for file in data_set.files]
    for file in files:
        assert re.fullmatch("sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", file.checksum)
        assert re.match("https://.+/([0-9a-f]{40}|releases/download)/", file.url)
    assert len({file.url for file in files}) == len({file.checksum for file in files}) == len(files)


def test_the_manual_lists_every_set() -> None:
    manual = (Path(__file__).parents[2] / "docs" / "datasets.md").read_text(encoding="utf-8")
    assert [name for name in catalogue() if f"`{name}`" not in manual] == []


def test_misspelt_name_gets_a_suggestion() -> None:
    with pytest.raises(DunnockError, match="Did you mean 'banking77'"):
        is_present("banking")


def test_data_directory_defaults_to_the_cache(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("DUNNOCK_DATA", "~/corpora")
    assert data_folder() == Path.home() / "corpora"
    monkeypatch.setenv("DUNNOCK_DATA", "")
    assert "dunnock" in data_folder().parts


def test_lookup_imports_no_network_library() -> None:
    code = (
        "import sys; from dunnock.datasets.download import resolve; resolve('mine.csv');"
        "print({'http.client', 'urllib.request', 'rich.progress'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
