import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from dunnock.core.messages import log


@pytest.fixture
def write_file(tmp_path: Path) -> Callable[[str, str | bytes], Path]:
    """Return a function that writes text as UTF-8, or bytes unchanged, to a file in `tmp_path`."""

    def write_content(name: str, content: str | bytes) -> Path:
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def log_messages(tmp_path: Path) -> Iterator[list[str]]:
    """The captured log messages, with the `tmp_path` prefix removed."""
    messages: list[str] = []

    class CollectingHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage().replace(f"{tmp_path}/", ""))

    handler, level = CollectingHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    yield messages
    log.removeHandler(handler)
    log.setLevel(level)
