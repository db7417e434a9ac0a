"""The model-written true claims of written.md."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Written:
    kind: str
    claim: str
    evidence: list[str]
    context: str


def written_claims() -> list[Written]:
    claims = []
    for case in Path(__file__).with_suffix(".md").read_text(encoding="utf-8").split("\n# ")[1:]:
        lines = case.splitlines()[1:]
        context = "".join(line[2:] for line in lines if line.startswith("? "))
        evidence = "\n".join(line for line in lines if not line.startswith(("? ", "+ "))).split("\n---\n")
        for kind, claim in re.findall(r"^\+ (\w+): (.*)", case, re.MULTILINE):
            claims.append(Written(kind, claim, evidence, context))
    return claims
