import socket
import subprocess
import sys

import pytest

from citewell.schemas.options import JobOptions
from citewell_cli import options
from citewell_cli.commands import ask
from citewell_cli.output import plain
from tests.support import no_search


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nonsense"], "No such command"),
        (["ask"], "TOPIC"),
        (["ask", " "], "topic: must not be empty"),
        (["ask", "a topic", "missing.pdf"], "missing.pdf: no such file"),
        (["ask", "how", "does", "it"], "needs quotes"),
        (["ask", "a topic", "."], "holds no files"),
        (["ask", "a topic", "ftp://example.com/a"], "must be an http or https address"),
        (["ask", "a topic", "--depth", "huge"], "--depth"),
        (["ask", "a topic", "--words", "many"], "--words"),
        (["ask", "a topic", "--after", "03/04/2026"], "--after"),
        (["ask", "a topic", "--schema", "missing.json"], "missing.json"),
        (["ask", "a topic", "--schema", "{oops"], "--schema: this is not JSON"),
        (["ask", "a topic", "--schema", '{"type": 3}'], "--schema: is not a JSON Schema"),
        (["ask", "a topic", "--metadata", "label"], "NAME=VALUE"),
        (["ask", "a topic", "-o", "report.xyz"], ".pdf"),
        (["ask", "a topic", "-o", "missing/report.md"], "missing is not a folder"),
        (["api"], "Set CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL"),
        (["worker"], "Set CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL"),
        (["backup", "saved.zip"], "nothing to back up"),
        (["restore", ".input"], "not written by `citewell backup`"),
        (["sign-in"], "No server is running"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(here, arguments, cause):
    code, out, err = here(*arguments)
    assert code in (1, 2)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_bad_settings_are_named_without_their_values(here, monkeypatch, tmp_path):
    closed = no_search()["SEARXNG_URL"].removeprefix("http://")
    for values, command, cause in [
        ({"CITEWELL_MODEL_RPM": "hunter2"}, "jobs", "CITEWELL_MODEL_RPM"),
        ({"CITEWELL_URL": closed, "CITEWELL_API_KEY": "hunter2"}, "jobs", "CITEWELL_URL"),
        ({"CITEWELL_URL": f"http://{closed}", "CITEWELL_API_KEY": "hunter2"}, "jobs", "Cannot reach"),
        ({"CITEWELL_REDIS_URL": f"redis://:hunter2@{closed}"}, "jobs", "Set both"),
        (
            {"CITEWELL_DATABASE_URL": f"postgresql://me:hunter2@{closed}/db"},
            "migrate",
            "CITEWELL_DATABASE_URL",
        ),
        (
            {"CITEWELL_DATABASE_URL": f"postgresql+x://me:hunter2@{closed}"},
            "migrate",
            "CITEWELL_DATABASE_URL",
        ),
        ({"CITEWELL_DATABASE_URL": f"postgresql://me:hunter2%@{closed}"}, "migrate", "CITEWELL_DATABASE_URL"),
        ({"CITEWELL_HOME": str(tmp_path / ".input")}, "jobs", "CITEWELL_HOME"),
    ]:
        with monkeypatch.context() as patch:
            for name, value in values.items():
                patch.setenv(name, value)
            code, _, err = here(command)
        assert (code, err.count("\n")) == (1, 1), err
        assert cause in err
        assert "hunter2" not in err


def test_a_port_in_use_is_refused_before_anything_starts(here):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, err = here("serve", "--port", str(taken.getsockname()[1]))
    assert code == 1
    assert "Address already in use" in err


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from citewell_cli.main import cli; cli.main(['--help'], standalone_mode=False);"
        "print({'pydantic', 'httpx', 'psycopg', 'rich', 'mcp', 'fastapi'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.endswith("set()\n")


def test_ask_offers_every_job_option():
    offered = {parameter.name for parameter in ask.command.params}
    assert set(JobOptions.model_fields) - offered == {"history", "urls", "documents"}


def test_options_take_lists_repeated_or_with_commas():
    typed = {"include_domains": ("a.com, https://www.b.org/x", "c.net"), "sections": ("A, B",), "web": False}
    assert options.given(typed | {"words": "300", "after": None, "metadata": ("a=b=c",)}) == {
        "include_domains": ["a.com", "b.org", "c.net"],
        "sections": ["A, B"],
        "web": False,
        "words": 300,
        "metadata": {"a": "b=c"},
    }


def test_a_page_title_cannot_steer_the_terminal():
    assert plain("a\x1b]0;title\x07\nb\x9b2J") == "a]0;title b2J"
