import csv
import signal
import subprocess
import sys
import threading

import pytest

from tests.batches.helpers import TOPICS
from tests.support import clean_environment, eventually
from tests.world import QUESTIONS, Reply, words


@pytest.fixture
def start(api, stack, tmp_path):
    def start(*arguments):
        return subprocess.Popen(
            [
                sys.executable,
                "-m",
                "citewell_cli",
                "batch",
                "list.csv",
                "--depth",
                "quick",
                "--fresh",
                *arguments,
            ],
            env=clean_environment({"CITEWELL_URL": stack.url, "CITEWELL_API_KEY": api.key}),
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    (tmp_path / "list.csv").write_text(f"id;Question\n1;{TOPICS[0]}\n2;{TOPICS[2]}\n3;\n4;zzqx\n")
    return start


def ended(process):
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


def test_a_dry_run_prints_the_topics(start, api, tmp_path):
    code, out, err = ended(start("--out", "out", "--dry-run"))
    assert (code, out.splitlines()) == (0, [TOPICS[0], TOPICS[2], "zzqx"])
    assert "Row 4 is left out" in err and "45,000 tokens" in err
    assert api.listed("/v1/batches") == [] and not (tmp_path / "out").exists()


def test_an_interrupted_run_goes_on_where_it_was(start, api, world, tmp_path):
    out, gate = tmp_path / "out", threading.Event()
    with world.script("search", lambda call: Reply(until=gate) if words.is_chinese(call.query) else None):
        process = start("--out", "out")
        (first,) = eventually(lambda: list(out.glob("*.md")))
        process.send_signal(signal.SIGINT)
        assert ended(process)[0] == 130
        gate.set()
    assert [batch["status"] for batch in api.listed("/v1/batches")] == ["paused"]
    assert first.name.startswith("00001-") and QUESTIONS["fact"].answered_in(first.read_text())

    code, _, err = ended(start("--out", "out", "--words", "100"))
    assert code == 1 and "other topics or options" in err

    first.unlink()
    world.clear()
    code, _, err = ended(start("--out", "out"))
    assert code == 3 and "2 completed, 1 failed" in err
    assert [path.name[:5] for path in sorted(out.glob("*.md"))] == ["00001", "00002"]
    assert not [call for call in world.ledger("model") if TOPICS[0] in call.prompt]
    assert len(api.listed("/v1/batches")) == 1
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["id"], row["status"]) for row in csv.DictReader(file)]
    assert rows == [("1", "completed"), ("2", "completed"), ("4", "failed")]
