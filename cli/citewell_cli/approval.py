"""Shows a plan, and lets a person edit it as text before the research starts."""

import os
import re
import sys
from typing import Any

import click
from pydantic import ValidationError

from citewell.client.errors import invalid
from citewell.errors import Invalid
from citewell.schemas.jobs import Plan
from citewell_cli.output import note, plain

_ADVICE = "# Change, add, move or delete lines. A `Closing:` section is written last, from the others.\n"
_LINE = re.compile(r"(title|section|closing|question|search)\s*[:：]\s*(.*)", re.IGNORECASE)


def as_text(plan: Plan) -> str:
    lines = [f"Title: {plain(plan.title)}"]
    for section in plan.sections:
        lines += ["", f"{'Closing' if section.closing else 'Section'}: {plain(section.title)}"]
        lines += [f"  Question: {plain(question)}" for question in section.questions]
        lines += [f"  Search: {plain(query)}" for query in section.queries]
    return "\n".join(lines) + "\n"


def from_text(text: str) -> Plan:
    plan: dict[str, Any] = {"sections": []}
    for line in map(str.strip, text.splitlines()):
        if not line or line.startswith("#"):
            continue
        if not (found := _LINE.fullmatch(line)):
            raise Invalid(f'"{line[:60]}" must start with Title:, Section:, Closing:, Question: or Search:')
        label, value = found[1].lower(), found[2]
        if label == "title":
            plan["title"] = value
        elif label in ("section", "closing"):
            plan["sections"].append({"title": value, "closing": label == "closing"})
        elif not plan["sections"]:
            raise Invalid(f'"{line[:60]}" must come under a Section: line')
        else:
            plan["sections"][-1].setdefault("questions" if label == "question" else "queries", []).append(
                value
            )
    try:
        return Plan.model_validate(plan)
    except ValidationError as error:
        raise invalid(error) from None


def _edit(text: str) -> str:
    # The editor needs the terminal even when the report is going to a file or a pipe.
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        return (click.edit(_ADVICE + text) or text).removeprefix(_ADVICE)
    except click.ClickException as error:
        note(f"{error.message}. Set EDITOR to your editor's command.")
        return text
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def ask(plan: Plan) -> Plan | None:
    """The plan to go on with, or None to give up."""
    text, approved = as_text(plan), plan
    choices = ["yes", "edit", "no"]
    while True:
        click.echo(f"\n{text}\nGo ahead? [{'/'.join(choices)}] ", err=True, nl=False)
        line = sys.stdin.readline()
        answer = next((choice for choice in choices if choice.startswith(line.strip().lower())), None)
        if not line or answer == "no":
            return None
        if answer == "yes":
            return approved
        if answer == "edit":
            text = _edit(text)
            try:
                approved, choices = from_text(text), ["yes", "edit", "no"]
            except Invalid as error:
                note(error.message)
                choices = ["edit", "no"]
