import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dunnock import SettingsError
from dunnock.core.files import atomic_write, check_output


def test_full_disk_keeps_the_existing_file_and_leaves_no_temporary_file(tmp_path):
    path = tmp_path / "kept"
    path.write_text("earlier")

    def write_until_full():
        with atomic_write(path) as stream:
            stream.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="kept"):
        write_until_full()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept", "earlier")]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_write(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_input_is_detected_through_a_symlink(tmp_path):
    (tmp_path / "data").touch()
    (tmp_path / "alias").symlink_to("data")
    with pytest.raises(SettingsError, match="is an input"):
        check_output(tmp_path / "alias", ["data"])


def create_stale_partial_file(path):
    """Create an unlocked temporary file for `path`, as a killed process leaves behind."""
    with atomic_write(path) as stream:
        name = Path(stream.name).name
    path.unlink()
    (partial_path := path.parent.parent / name).write_text("half")
    return partial_path


def test_stale_files_are_deleted_on_next_write_or_after_a_day(tmp_path):
    (tmp_path / "apart").mkdir()
    _, fresh, old = (
        create_stale_partial_file(tmp_path / "apart" / name) for name in ("out", "new", "old")
    )
    (unrelated := tmp_path / ".out.0123abcd.partial").touch()
    for path in (old, unrelated):
        os.utime(path, (0, 0))
    with atomic_write(tmp_path / "out"):
        pass
    assert set(tmp_path.glob(".*")) == {fresh, unrelated}


def test_temporary_file_of_an_active_writer_is_kept(tmp_path):
    code = "from dunnock.core.files import *\nwith atomic_write(Path('out')) as f: f.write(b'one')"
    with atomic_write(tmp_path / "out") as stream:
        stream.write(b"other")
        subprocess.run([sys.executable, "-c", code], check=True)
        assert (tmp_path / "out").read_text() == "one"
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "other")]


def test_maximum_length_file_name_can_be_written(tmp_path):
    with atomic_write(path := tmp_path / ("語" * 85)):
        pass
    assert list(tmp_path.iterdir()) == [path]
