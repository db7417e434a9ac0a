"""Ten jobs with a tiny real model: `python -m bench.small_model --scorer PYTHON`.

SmolLM2-135M behind llama.cpp, at a 4,096-token context, researches Debian's manuals through a real searx.
An independent entailment model then scores the claims. PYTHON is an interpreter with torch and transformers.

Verification cannot be turned off, so "off" adds the removed claims back. Those have lost their citations, and
each counts as supported if either of the job's two nearest findings entails it.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

from bench.real import real_servers
from tests.support import Stack
from tests.world.words import overlap

QUESTIONS = [
    "What does VACUUM do in PostgreSQL, and when is VACUUM FULL needed?",
    "Which transaction isolation levels does PostgreSQL offer?",
    "How does streaming replication work in PostgreSQL?",
    "When should I use a BRIN index in PostgreSQL?",
    "What does the shared_buffers setting control?",
    "What is the difference between json and jsonb in PostgreSQL?",
    "How do I back up a PostgreSQL database with pg_dump?",
    "What is write-ahead logging?",
    "How does Python's asyncio.gather handle exceptions?",
    "What are Python dataclasses, and how are default values given?",
]


def research(stack, question, options):
    """The job, its report, whether every quotation is exact, and its findings."""
    http = stack.http
    job = http.post("/v1/jobs", json={"topic": question} | options).json()
    while job["status"] in ("queued", "running"):
        job = http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}).json()
    report = {"claims": [], "removed": [], "markdown": ""} | http.get(f"/v1/jobs/{job['id']}/report").json()
    cited = [citation for claim in report["claims"] for citation in claim["citations"]]
    pages = {id: http.get(f"/v1/pages/{id}").json()["text"] for id in {one["page_id"] for one in cited}}
    exact = bool(cited) and all(
        pages[one["page_id"]][one["start"] : one["end"]] == one["quote"] for one in cited
    )
    findings = http.get(f"/v1/jobs/{job['id']}/findings", params={"limit": 1000}).json()["data"]
    return job, report, exact, [finding["text"] for finding in findings]


def supported(scorer, claims):
    """For each (premises, claim), whether any premise entails it."""
    pairs = [[premise, claim] for premises, claim in claims for premise in premises]
    command = [scorer, "-P", Path(__file__).with_name("entail.py")]
    done = subprocess.run(command, input=json.dumps(pairs), stdout=subprocess.PIPE, text=True, check=True)
    scores = iter(json.loads(done.stdout))
    return [max([next(scores) for _ in premises], default=0) >= 0.5 for premises, _ in claims]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scorer", required=True)
    parser.add_argument("--depth", default="quick")
    parser.add_argument("--words", type=int, default=200, help="this model writes until it is stopped")
    parser.add_argument("--jobs", type=int, default=len(QUESTIONS))
    parser.add_argument("--keep", type=Path, help="a folder for the reports")
    given = parser.parse_args()
    written, removed, verbatim, sound = [], [], 0, 0
    with real_servers() as env, Stack(env) as stack:
        for number, question in enumerate(QUESTIONS[: given.jobs], 1):
            began = time.perf_counter()
            job, report, exact, findings = research(
                stack, question, {"depth": given.depth, "words": given.words}
            )
            sound += exact
            for claim in report["claims"]:
                verbatim += claim["verbatim"]
                if not claim["verbatim"]:
                    written.append(([" ".join(one["quote"] for one in claim["citations"])], claim["text"]))
            for text in (claim["text"] for claim in report["removed"]):
                removed.append((sorted(findings, key=lambda found: -overlap(text, found))[:2], text))
            print(
                f"{job['status']}, {report.get('mode')}, {time.perf_counter() - began:.0f} s: {question}",
                flush=True,
            )
            if given.keep:
                given.keep.mkdir(parents=True, exist_ok=True)
                (given.keep / f"{number}.json").write_text(
                    json.dumps([job, report], indent=1), encoding="utf-8"
                )
    verdicts = supported(given.scorer, written + removed)
    print(f"\nReports with every quotation exact: {sound} of {given.jobs}.")
    print(f"Verbatim passages and sentences: {verbatim}.")
    print("| Verification | Written claims | Supported | Share |\n|---|---|---|---|")
    for name, part in (("on (target 90%)", verdicts[: len(written)]), ("off", verdicts)):
        print(
            f"| {name} | {len(part)} | {sum(part)} | {f'{sum(part) / len(part):.0%}' if part else 'none'} |"
        )


if __name__ == "__main__":
    main()
