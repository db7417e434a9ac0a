import os
import sys

import pytest

from citewell_cli.main import main
from tests.support import Cli


@pytest.fixture
def alone(tmp_path, world):
    """The command with a new data folder and no server."""
    with Cli(world.env | {"CITEWELL_HOME": tmp_path / "data folder"}, cwd=tmp_path) as cli:
        yield cli


@pytest.fixture
def here(monkeypatch, capfd, tmp_path):
    """Runs the command in this process, which is quicker. Returns the exit code and both outputs."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, input=""):
        (tmp_path / ".input").write_text(input)
        with (tmp_path / ".input").open() as stdin, pytest.raises(SystemExit) as ended:
            monkeypatch.setattr(sys, "argv", ["citewell", *map(os.fspath, arguments)])
            monkeypatch.setattr(sys, "stdin", stdin)
            main()
        return ended.value.code or 0, *capfd.readouterr()

    return run


@pytest.fixture
def served(here, stack, world, monkeypatch):
    """`here`, with a server running."""
    monkeypatch.setenv("CITEWELL_URL", stack.url)
    monkeypatch.setenv("CITEWELL_API_KEY", stack.key)
    return here
