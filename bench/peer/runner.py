"""Installs the peer and has it research questions."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.cache import CACHE, install
from tests.world import Request, World, WorldProcess
from tests.world.peer_model import report_request

VERSION = "0.16.1"
HOME = CACHE / "peer"
PACKAGES = HOME / "lib" / "python3.12" / "site-packages"


@dataclass
class PeerReport:
    question: str
    seconds: float
    report: str
    pages: list[str]  # the URLs whose text it read
    error: str | None  # what it raised
    writing_prompts: list[str]

    @property
    def failed(self) -> bool:
        """The peer swallows many errors, and then returns nothing or writes from nothing."""
        return bool(self.error) or not self.report.strip() or not self.pages


@dataclass
class PeerRun:
    reports: list[PeerReport]
    seconds: float  # of all the reports; like cpu_seconds, without imports
    cpu_seconds: float
    ledger: list[Request]

    @property
    def tokens_in(self) -> int:
        return sum(request.tokens_in for request in self.ledger)

    @property
    def tokens_out(self) -> int:
        return sum(request.tokens_out for request in self.ledger)

    @property
    def tokens(self) -> int:
        return self.tokens_in + self.tokens_out


def set_up(python: str | None = None) -> Path:
    """Install the peer if it is missing, on the given Python 3.12 or PATH's, and return its interpreter."""
    if (PACKAGES / f"gpt_researcher-{VERSION}.dist-info").exists():
        return HOME / "bin" / "python"
    base = shutil.which(python or "python3.12")
    check = "import sys; sys.exit(sys.version_info[:2] != (3, 12))"
    if base is None or subprocess.run([base, "-c", check], capture_output=True).returncode:
        raise SystemExit("gpt-researcher needs Python 3.12: put python3.12 on PATH, or name it with --python")
    return install(HOME.name, base, f"gpt-researcher=={VERSION}")


def _environment(world: World | WorldProcess, home: str) -> dict[str, str]:
    """Nothing is inherited, so no key, proxy or tracing setting of the user's applies."""
    return {
        "HOME": home,
        "LANG": "C.UTF-8",
        "RETRIEVER": "searx",
        "SEARX_URL": world.env["SEARXNG_URL"],
        "OPENAI_BASE_URL": world.env["OPENAI_BASE_URL"],
        "OPENAI_API_KEY": world.env["OPENAI_API_KEY"],
        "ALLOW_PRIVATE_URLS": "true",
        "LANGCHAIN_TRACING_V2": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "true",
        "TIKTOKEN_CACHE_DIR": str(PACKAGES / "litellm" / "litellm_core_utils" / "tokenizers"),
    }


def research(
    world: World | WorldProcess,
    questions: str | list[str],
    *,
    deep: bool = False,
    at_once: int | None = None,
    python: str | None = None,
) -> PeerRun:
    """Research in one process of the peer's, all questions at once unless `at_once` limits it.

    Nothing else may use the world meanwhile, since the run's tokens are read from its ledger.
    """
    interpreter = set_up(python)
    questions = [questions] if isinstance(questions, str) else questions
    task = {
        "questions": questions,
        "report_type": "deep" if deep else "research_report",
        "at_once": at_once or len(questions),
    }
    earlier = len(world.ledger())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "task.json").write_text(json.dumps(task))
        command = [interpreter, "-I", Path(__file__).with_name("driver.py"), "task.json", "result.json"]
        done = subprocess.run(
            command, cwd=folder, env=_environment(world, folder), capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"The peer crashed:\n{done.stderr[-3000:]}")
        result = json.loads(Path(folder, "result.json").read_text())
    if result["refused"]:
        raise RuntimeError(f"The peer was stopped from reaching {', '.join(sorted(set(result['refused'])))}")
    ledger = world.ledger()[earlier:]
    writing = [match for call in ledger if call.status == 200 and (match := report_request(call.prompt))]
    reports = [
        PeerReport(**report, writing_prompts=[m.string for m in writing if m["topic"] == report["question"]])
        for report in result["reports"]
    ]
    return PeerRun(reports, result["seconds"], result["cpu_seconds"], ledger)
