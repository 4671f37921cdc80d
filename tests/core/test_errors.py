import shlex
import sys
import tomllib

import pytest
import samples
from packaging.requirements import Requirement

from dunnock.core.errors import DunnockError, format_install_command, require_modules

PROJECT = tomllib.loads((samples.EXAMPLES.parent / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("extra", ["train", "serve", "parquet", "ray"])
def test_missing_extra_command_lists_its_requirements_instead_of_dunnock(extra):
    with pytest.raises(DunnockError, match="This needs no_such_module") as raised:
        require_modules("json", "no_such_module", extra=extra, purpose="This")
    command = shlex.split(str(raised.value).splitlines()[-1])
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    expected = (line.partition(";")[0] for line in PROJECT["optional-dependencies"][extra])
    assert set(map(Requirement, command[4:])) == set(map(Requirement, expected))


def test_install_command_uses_uv_without_pip(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setattr(sys, "executable", "/my env/python")
    assert format_install_command("a>=1") == "uv pip install --python '/my env/python' 'a>=1'"
