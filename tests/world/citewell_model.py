"""The stand-in model's replies to Citewell's prompts. It works from the prompt alone, by word overlap."""

import json
import re

from tests.world import chat_model
from tests.world.words import SYNONYMS, count_tokens, is_chinese, overlap, reword, sentences, terms

ASPECTS = ["background", "evidence", "figures", "causes", "effects", "history", "debate", "outlook"]
CHINESE_ASPECTS = ["背景", "依据", "数据", "原因", "影响", "历史", "争议", "展望"]
NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)+")


def reply(messages, schema_name):
    if not messages:
        return None
    system, user = messages[0]["content"], messages[-1]["content"]
    if not isinstance(system, str) or not isinstance(user, str):
        return None
    for opening, answer in ANSWERS.items():
        if system.startswith(opening):
            result = answer(system, user)
            return (
                result
                if isinstance(result, str)
                else json.dumps(result, ensure_ascii=False, separators=(",", ":"))
            )
    return chat_model.reply(messages, schema_name)


def field(name, text):
    found = re.findall(rf"^{name}:[ ]?(.*)$", text, re.MULTILINE)
    return found[-1] if found else ""


def tagged(tag, text):
    found = re.search(rf"<{tag}>\n(.*?)</{tag}>", text, re.DOTALL)
    return found[1] if found else ""


def numbered(tag, text):
    """Each passage by number, as (its page's label, its text)."""
    passages, label = {}, ""
    for found in re.finditer(
        r"^(?:# (.*)|\[(\d+)\] ((?:.|\n(?!\[\d+\] |\n# ))*))", tagged(tag, text), re.MULTILINE
    ):
        if found[1]:
            label = found[1]
        else:
            passages[int(found[2])] = label, found[3].strip()
    return passages


def questions(user):
    return user.rpartition("\nQuestions:")[2].partition("\nLength:")[0] if "\nQuestions:" in user else ""


def by_overlap(question, passages):
    scores = {number: overlap(question, " ".join(passage)) for number, passage in passages.items()}
    return sorted((number for number in scores if scores[number] > 0), key=lambda number: -scores[number])


def plan(system, user):
    topic = field("Topic", user).strip()
    subject = " ".join(
        [*re.findall(r"^(?:Earlier question|User said): (.*)$", user, re.MULTILINE)[-1:], topic]
    )
    count, most_queries, *asks_questions = (int(number) for number in re.findall(r"up to (\d+)", system))
    chinese = is_chinese(topic)
    aspects = CHINESE_ASPECTS if chinese else ASPECTS
    keywords = (
        subject.rstrip("?？")
        if chinese
        else " ".join(word for word in re.findall(r"[\w'-]+", subject) if terms(word))
    )
    keywords = " ".join(keywords.split()[:10])[:120]
    leads = re.findall(r"^First search result: (.*?):", user, re.MULTILINE) or terms(keywords) or [topic]

    def narrower(place):
        return leads[place % len(leads)][:60]

    required = field("Sections that must be there, with these titles", user)
    titles = required.split("; ") if required else [aspect.title() for aspect in (aspects * 3)[:count]]
    sections = [
        {
            "title": title,
            **({"questions": [f"{keywords} {title.lower()}?"]} if asks_questions else {}),
            "queries": [f"{keywords} {title.lower()}", f"{title.lower()} {narrower(place)}"][:most_queries],
        }
        for place, title in enumerate(titles)
    ]
    complete = re.search(r"\b(every|all)\b|所有", topic, re.IGNORECASE)
    scope = "complete" if complete else "normal"
    closing = {"closing": ""} if asks_questions else {}
    return {"rules": [], "scope": scope, "title": keywords[:60], "sections": sections, **closing}


def pick(system, user):
    results = numbered("results", user)
    best = by_overlap(field("Questions", user), results)
    return {"read": list(dict.fromkeys([*best, *results]))[:8]}


def compress(system, user):
    return {"keep": by_overlap(questions(user), numbered("passages", user))[:8]}


def evaluate(system, user):
    """Asks after a name that it has just learned when the passages cover the question poorly."""
    asked, passages = field("Topic", user), numbered("passages", user)
    used = field("Searched already", user)
    best = [passages[number][1] for number in by_overlap(asked, passages)[:2]]
    missing, queries = [], []
    if not best or overlap(asked, best[0]) < 0.7:
        names = [name for name in NAME.findall(" ".join(best)) if not overlap(name, asked + " " + used)]
        if names and len(used.split("; ")) <= 4:
            missing, queries = [f"{names[0]}: {asked}"], [names[0]]
    if "counter-evidence" in system:
        doubt = "质疑" if is_chinese(asked) else "criticism"
        missing.append(f"{asked} {doubt}")
        queries.append(f"{used.split('; ')[-1]} {doubt} {' '.join(terms(''.join(best[-1:]))[-4:])}")
    links = [
        number
        for number, link in numbered("links", user).items()
        if overlap(link[1].rpartition(" (")[0], asked + " ".join(best)) >= 0.6
    ]
    return {"missing": missing, "queries": queries, "links": links[:1], "add_section": "", "drop": False}


def write(system, user):
    """Rewords the best-matching sentences, up to the length asked for. Each section favours its own share."""
    asked = f"{field('Topic', user)} {field('Questions', user)}"
    passages = numbered("passages", user)
    length = re.search(r"Length: about (\d+) (words|characters)", user)
    found, rows = [], {}
    for number, (_, text) in passages.items():
        lines = re.sub(r"^\((?:[^()\n]|\([^()\n]*\))*\) ", "", text).split("\n")
        table = [line for line in lines if line.startswith("|") and set(line) - set("|-: ")]
        for row in table[1:]:
            rows.setdefault(table[0], []).append(f"{row.rstrip('| ')} [{number}] |")
        prose = "\n".join(line for line in lines if not line.startswith(("|", "```")))
        found += [
            (overlap(asked, line), number, line.lstrip("-* "))
            for line in sentences(prose)
            if 10 <= count_tokens(line) * 2 <= 300 and line[-1] in ".!?。！？"
        ]
    if not any(score for score, _, _ in found) and not rows:
        return f"GAP: Nothing was found on: {field('Topic', user)}"
    found.sort(key=lambda entry: -entry[0])
    if section := field("Your section", user):
        others = field("Other sections", user).split("; ")
        share = sorted([*others, section]).index(section)
        found.sort(key=lambda entry: sum(map(ord, entry[2])) % (len(others) + 1) != share)
    left, claims = int(length[1]) if length else 150, []
    for _, number, line in found:
        if left <= 0:
            break
        left -= count_tokens(line) if is_chinese(line) else len(line.split())
        claims.append(f"{reword(line.removeprefix('Reportedly, ').removeprefix('据悉，'))} [{number}]")
    tables = [
        "\n".join([header, "|" + " --- |" * (header.count("|") - 1), *body])
        for header, body in rows.items()
        if not length
    ]
    return "\n\n".join(
        [*(" ".join(claims[start : start + 4]) for start in range(0, len(claims), 4)), *tables]
    )


def verify(system, user):
    """Passes a claim that, but for the rewording, stands in what it cites."""
    passages, failed = numbered("passages", user), []
    for number, text, cites in re.findall(
        r"^Claim (\d+): (.*?) ((?:\[\d+\])+)(?: \(.*\))?$", user, re.MULTILINE
    ):
        cited = "\n".join(passages.get(int(cite), ("", ""))[1] for cite in re.findall(r"\d+", cites))
        if not supports(cited, text):
            failed.append(int(number))
    return {"contradicted": [], "not_stated": failed}


def plain(text):
    """Without the differences that rewording makes."""
    for word, synonym in SYNONYMS.items():
        text = text.replace(word, synonym)
    return re.sub(r"reportedly|据悉|[\W_]+", "", text.lower())


def supports(cited, claim):
    cells = [cell.partition(": ")[2] for cell in claim.split("; ")]
    is_row = len(cells) > 1 and all(cells)
    rows = cited.split("\n") if is_row else []
    return plain(claim) in plain(cited) or any(all(cell in row for cell in cells) for row in rows)


def repair(system, user):
    passages, mended = numbered("passages", user), []
    options = [(number, line) for number, (_, text) in passages.items() for line in sentences(text)]
    for number, text in re.findall(r"^Claim (\d+): (.*)$", user, re.MULTILINE):
        cite, line = max(options, key=lambda option: overlap(text, option[1]))
        if overlap(text, line) > 0.5:
            mended.append({"number": int(number), "text": f"{line} [{cite}]"})
    return {"claims": mended}


def data(system, user):
    """Takes the first figure or name in the sentence that best matches each field."""
    options = [
        (number, line) for number, (_, text) in numbered("passages", user).items() for line in sentences(text)
    ]
    values = []
    for path, kind, about in re.findall(
        r"^(/\S+) \((.*?)\)(.*)$", user.rpartition("Fields:")[2], re.MULTILINE
    ):
        wanted = f"{path.replace('_', ' ')} {about}"
        cite, line = max(
            options,
            key=lambda option: 2 * overlap(wanted, option[1]) + overlap(field("Topic", user), option[1]),
        )
        found = re.search(r"\d[\d,]*(?:\.\d+)?", line) if kind in ("number", "integer") else NAME.search(line)
        if found and overlap(wanted, line) > 0:
            values.append(
                {"path": path.replace("/N", "/0"), "value": found[0].rstrip(","), "passages": [cite]}
            )
    return {"values": values}


ANSWERS = {
    "You plan the research": plan,
    "Choose the search results": pick,
    "Keep the passages": compress,
    "Judge whether the passages": evaluate,
    "You write one section": write,
    "You write the answer that opens": write,
    "You write the last section": write,
    "Check each claim": verify,
    "These claims from a report": repair,
    "The sections of this report": lambda system, user: {"edits": []},
    "Fill in the fields": data,
}
