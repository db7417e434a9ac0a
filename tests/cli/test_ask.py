import json
import sys

import pytest

from citewell.errors import Invalid
from citewell.schemas.jobs import Plan
from citewell_cli import approval
from tests.world import QUESTIONS, Reply

FACT = QUESTIONS["fact"]
NOTE = "# Kiln log\n\nThe Orlop kiln is fired at 1,260 degrees for nine hours, then left to cool overnight.\n"
KILN = "How hot is the Orlop kiln fired?"


def test_the_report_goes_to_stdout_and_progress_to_stderr(served):
    code, out, err = served("ask", FACT.question, "--depth", "quick")
    assert code == 0, err
    assert out.startswith("# ")
    assert FACT.answered_in(out)
    assert "completed" in err.splitlines()[-1]
    assert len(err.splitlines()) > 5


def test_a_folder_is_read_without_its_private_files_or_the_web(served, world, tmp_path):
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "kiln.md").write_text(NOTE)
    (notes / ".private.md").write_text(NOTE.replace("1,260", "7,777"))
    (notes / "logo.PNG").write_bytes(b"\x89PNG\0\1\2\3")
    (notes / "empty.txt").touch()
    (notes / "tool").write_bytes(bytes(range(256)))
    code, out, err = served("ask", KILN, "notes", "--json", "-q", "-o", "report.DOCX")
    report = json.loads(out)
    assert code == 0, err
    assert "1,260" in report["markdown"]
    assert [source["url"] for source in report["sources"]] == ["document:notes/kiln.md"]
    assert "empty.txt, logo.PNG, tool" in err
    assert (tmp_path / "report.DOCX").read_bytes().startswith(b"PK")
    assert not world.ledger("search")
    assert not any("7,777" in call.prompt for call in world.ledger("model"))


def test_a_report_saved_among_its_sources_is_not_read_the_next_time(served, tmp_path):
    (tmp_path / "kiln.md").write_text(NOTE)
    (tmp_path / "report.md").write_text(NOTE.replace("1,260", "7,777"))
    code, _, err = served("ask", KILN, ".", "--depth", "quick", "-o", "report.md")
    assert code == 0, err
    assert "Documents read: 1" in err
    assert "7,777" not in (tmp_path / "report.md").read_text()


def test_a_file_that_cannot_be_read_is_named(served, tmp_path):
    (tmp_path / "kiln.md").write_text(NOTE)
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.4 cut short")
    code, out, err = served("ask", KILN, "kiln.md", "scan.pdf", "-q")
    assert code == 3
    assert "1,260" in out
    assert "Could not read scan.pdf" in err


def test_a_url_is_read_and_the_job_can_be_managed_afterwards(served, world, stack):
    url = world.add_page("/kiln.md", NOTE, "text/markdown")
    code, out, err = served("ask", "-", url, "--no-web", "--depth", "quick", input=KILN)
    assert code == 0, err
    job_id = err.splitlines()[-1].split()[0]
    assert job_id in served("jobs", "--search", "Orlop kiln", "--status", "completed")[1]
    assert job_id in served("jobs", "list")[1]
    assert KILN in served("jobs", "show", job_id)[1]
    assert url in served("jobs", "sources", job_id)[1]
    assert served("jobs", "report", job_id)[1] == served("jobs", "watch", job_id)[1] == out
    assert "1,260" in served("ask", "How long is the Orlop kiln fired?", "--parent", job_id, "--no-web")[1]
    assert served("jobs", "delete", job_id)[0] == 0
    assert served("jobs", "show", job_id)[0] == 1


def test_a_failed_job_exits_with_its_cause_and_prints_no_report(served, world):
    with world.script("search", lambda _: Reply(body={"results": []})):
        code, out, err = served("ask", "Who tunes the Orlop bell?", "--depth", "quick", "--fresh", "-q")
    assert (code, out) == (1, "")
    assert "Orlop bell" in err


def test_a_partial_report_is_printed_but_is_no_success(served, world, tmp_path):
    (tmp_path / "kiln.md").write_text(NOTE)
    with world.script("model", lambda _: Reply(404, {"error": {"message": "No such model"}})):
        code, out, err = served("ask", KILN, "kiln.md", "--depth", "quick")
    assert code == 3, err
    assert "1,260" in out
    assert "partial" in err


def test_the_plan_can_be_edited_before_it_runs(served, stack, monkeypatch, tmp_path):
    (tmp_path / "kiln.md").write_text(NOTE)
    plan = f"Title: Firing\nSection: Heat of the Orlop kiln\n  Question: {KILN}\n"
    (tmp_path / "editor.py").write_text(f"import sys; open(sys.argv[1], 'w').write({plan!r})")
    monkeypatch.setenv("VISUAL", f"{sys.executable} editor.py")
    code, out, err = served("ask", KILN, "kiln.md", "--confirm", input="e\ny\n")
    assert code == 0, err
    assert out.startswith("# Firing")
    job = stack.client.job(err.splitlines()[-1].split()[0])
    assert [section.title for section in job.plan.sections] == ["Heat of the Orlop kiln"]


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_a_plan_that_nobody_approves_is_cancelled(served, answer):
    code, out, err = served("ask", FACT.question, "--confirm", input=answer)
    assert (code, out) == (1, "")
    assert "cancelled" in err


def test_a_plan_survives_its_text_form():
    sections = [
        {"title": "# 价格: A", "questions": ["Why?"], "queries": ["a b"]},
        {"title": "B", "closing": True},
    ]
    plan = Plan(title="Title: T", sections=sections)
    assert approval.from_text(approval.as_text(plan)) == plan
    for text in ["Title: T", "Title: T\nQuestion: Why?", "Title: T\nSection: A\nstray words"]:
        with pytest.raises(Invalid):
            approval.from_text(text)


def test_keys_are_made_limited_and_revoked(served, stack, monkeypatch):
    key = served("keys", "create", "分析师", "--jobs-per-day", "0")[1].strip()
    [made] = [item for item in json.loads(served("keys", "--json")[1]) if item["name"] == "分析师"]

    def as_analyst(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("CITEWELL_API_KEY", key)
            return served(*arguments)

    assert key not in served("keys")[1]
    assert as_analyst("ask", FACT.question)[0] == as_analyst("keys")[0] == 1
    assert "any number" in served("keys", "quota", made["id"])[2]
    assert as_analyst("jobs", "--json")[:2] == (0, "[]\n")
    served("keys", "revoke", made["id"])
    assert as_analyst("jobs")[0] == 1
