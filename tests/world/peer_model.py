"""The stand-in model's replies to gpt-researcher, which asks for JSON in prose.

Each prompt is known by a few of its words. Like every reply of the world's, these use the prompt alone.
"""

import itertools
import json
import re

from tests.world.words import count_tokens, first_tokens, reword, sentences, terms

REPORT_TOKENS = 1000
LEAD_TOKENS = 14
REPORT_PROMPTS = [
    re.compile(
        r'^Information: "(?P<given>.*)"\n---\n.*? query or task: "(?P<topic>.*)" in a detailed', re.S | re.M
    ),
    re.compile(
        r'hierarchically researched.*?\n\n"(?P<given>.*)"\n\n.*? the query: "(?P<topic>.*?)"\n\n', re.S
    ),
]
QUERIES = re.compile(r'^Write (\d+) search queries .*? task: "(.*?)"\n\n', re.S)
DEEP_QUESTIONS = re.compile(r"Original query: (.*?)\n\nCurrent time: .*generate (\d+) unique questions", re.S)
DEEP_QUERIES = re.compile(r"generate (\d+) unique search queries.*?\nPrompt: (.*)", re.S)
LEARNINGS = re.compile(r"research results for the query '(.*?)', extract key.*?Research results:\n(.*)", re.S)
SNIPPET = re.compile(r"""'body': (['"])(.*?)\1}""")
SOURCE = re.compile(r"^Source: (\S+)\nTitle: .*\nContent: ", re.M)


def report_request(prompt: str) -> re.Match[str] | None:
    """The `topic` and the evidence `given`, if this prompt asks for the report."""
    return next(filter(None, (pattern.search(prompt) for pattern in REPORT_PROMPTS)), None)


def reply(prompt: str) -> str | None:
    if '"agent_role_prompt"' in prompt:
        role = (
            "You are a careful researcher who writes balanced, well-organised reports from the sources given."
        )
        return _json({"server": "Research Agent", "agent_role_prompt": role})
    if match := report_request(prompt):
        return _report(match["topic"], match["given"])
    if match := QUERIES.search(prompt):
        return _json(_angles(match[2], _snippets(prompt), int(match[1])))
    if match := DEEP_QUESTIONS.search(prompt):
        # A deep report reads only what these lead to, so one of them keeps to the question as asked.
        return _json({"questions": [match[1], *_angles(match[1], _snippets(prompt), int(match[2]) - 1)]})
    if match := DEEP_QUERIES.search(prompt):
        asked = re.findall(r"Q: (.*)", match[2]) or re.findall(
            r" *(.+?\?)", match[2].partition("questions:")[2]
        )
        queries = (asked or [match[2].strip()])[: int(match[1])]
        return _json([{"query": query, "researchGoal": f"Find out: {query}"} for query in queries])
    if match := LEARNINGS.search(prompt):
        best = _evidence(match[1], match[2])
        learnings = [{"insight": reword(sentence), "sourceUrl": url} for sentence, url in best[:3]]
        follow_ups = [f"{_lead(sentence)}?" for sentence, _ in best[1:3]]
        return _json({"learnings": learnings, "followUpQuestions": follow_ups})
    return None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _snippets(prompt: str) -> list[str]:
    return [match[2] for match in SNIPPET.finditer(prompt)]


def _lead(text: str) -> str:
    """The first few words, which usually name the subject."""
    start = first_tokens(" ".join(re.findall(r"\w+", text)), LEAD_TOKENS)
    return start.rpartition(" ")[0] if start.isascii() and " " in start else start


def _angles(topic: str, snippets: list[str], count: int) -> list[str]:
    """The topic, each time leaning towards another of the first hits."""
    leads = [*map(_lead, snippets), *(["background", "details", "figures"] * count)]
    return [f"{topic} {lead}" for lead in leads[:count]]


def _evidence(topic: str, given: str) -> list[tuple[str, str]]:
    """Sentences with their sources, those nearest the topic first."""
    _, *parts = SOURCE.split(given)
    found = {
        sentence: url
        for url, text in zip(parts[::2], parts[1::2], strict=True)
        for sentence in sentences(text)
        if 8 <= count_tokens(sentence) <= 120
    }
    wanted = set(terms(topic))
    return sorted(found.items(), key=lambda item: -len(wanted.intersection(terms(item[0]))))


def _report(topic: str, given: str) -> str:
    """A report of a set length, so that writing takes the same time whatever was found."""
    report = f"# {topic}\n"
    for sentence, url in itertools.cycle(_evidence(topic, given)):
        if count_tokens(report) >= REPORT_TOKENS:
            break
        report += f"\n{reword(sentence)} ([source]({url}))"
    return first_tokens(report, REPORT_TOKENS)
