import logging
from functools import cache
from typing import NamedTuple

import pytest
import samples
from hypothesis import settings

from dunnock.cli.main import main

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _chdir_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _isolate_user_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DUNNOCK_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def get_model_path(tmp_path_factory):
    """Return a function that gives the path of a tiny model, trained once per test run."""
    directory = tmp_path_factory.mktemp("models")

    @cache
    def train_once(task, preset="fast"):
        output = directory / f"{task}-{preset}.dunnock"
        samples.train(task, preset=preset, output=output)
        return output

    return lambda task, preset="fast": train_once(task, preset)


class CliResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        return CliResult(exit_info.value.code, *capfd.readouterr())

    yield run
    logger = logging.getLogger("dunnock")
    logger.handlers.clear()
    logger.setLevel(logging.NOTSET)
