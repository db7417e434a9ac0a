"""Jobs put straight into the store, for states that a real run reaches by chance. The facts are invented."""

from datetime import date

from citewell.render import markdown
from citewell.schemas.report import (
    Block,
    Citation,
    CitedSource,
    Claim,
    Counts,
    Removed,
    Report,
    ReportSection,
)
from citewell.store import events, pages
from citewell.store.db import as_json, new_id

MARKUP = '<img src=x onerror="alert(1)"></p><script>alert(2)</script> #panic("x") $x$ {{ 7*7 }} \\ "'
PRIVATE = "This sentence is beside the passage and is never cited."
PASSAGES = [
    "The ferry first sailed on 4 May 1911 and carried 212 passengers.",
    "A single crossing costs 14 crowns, and a year's pass 640 crowns.",
    "青岚渡轮于1987年通航，全程约四十五分钟。",
    f"Run `ferry --dock` to see {MARKUP}",
]


def sample(extra=""):
    """A report with every kind of block, and its pages. `extra` is added wherever outside text can appear."""
    # Outside the basic plane, where JavaScript would count two.
    opening = "🚢🚢 𠮷 " + "The harbour office keeps the timetables of every year since the line opened. " * 6
    stored = [
        pages.StoredPage(url, f"{title}{extra}", f"{opening}\n\n{passage} {PRIVATE}{extra}\n", published)
        for (url, title, published), passage in zip(
            [
                ("https://harbour.example/history", "A history of the ferry", date(2024, 3, 9)),
                ("https://fares.example/prices?a=1&b=2", "Fares and passes", None),
                ("document:渡轮.pdf", "青岚渡轮简介", None),
                ("javascript:alert(3)", "Notes", None),
            ],
            PASSAGES,
            strict=True,
        )
    ]

    def claim(text, *numbers, section="", kind="supported", **more):
        citations = []
        for n in numbers:
            page, quote = stored[n - 1], PASSAGES[n - 1]
            start = page.text.index(quote)
            where = {"start": start, "end": start + len(quote), "page_number": 3 if n == 3 else None}
            citations.append(Citation(source=n, page_id=page.id, quote=quote, **where))
        return Claim(section=section, text=f"{text}{extra}", kind=kind, citations=citations, **more)

    claims = [
        claim("The ferry has sailed since 1911.", 1),
        claim("A pass pays for itself after 46 crossings.", 1, 2, kind="inference"),
        claim("Single: 14 crowns", 2, section="Fares", cells=[f"Single{extra}", "14 crowns"]),
        claim("年票：640 克朗", 2, section="Fares", cells=["年票", "640 克朗"]),
        claim("青岚渡轮于1987年通航。", 3, section="Fares"),
        claim("Use `ferry --dock` at the quay.", 4, section="Fares"),
        claim(PASSAGES[0], 1, section="Fares", verbatim=True),
        claim("ferry --dock\n  --now", 4, section="Fares"),
    ]
    kinds = {"table": [2, 3], "list": [4], "numbered": [5], "quote": [6], "code": [7]}
    header = [f"Ticket{extra}", "价格"]
    blocks = [
        Block(kind=kind, claims=at, header=header if kind == "table" else []) for kind, at in kinds.items()
    ]
    report = Report(
        title=f"The ferry and its fares{extra}",
        mode="written",
        language="en",
        markdown="",
        sections=[
            ReportSection(title="", blocks=[Block(kind="paragraph", claims=[0, 1])]),
            ReportSection(title=f"Fares{extra}", blocks=blocks),
        ],
        claims=claims,
        removed=[
            Removed(section="Fares", text=f"Children ride free.{extra}", reason=f"No passage says so.{extra}")
        ],
        sources=[
            CitedSource(
                n=n,
                url=page.url,
                title=page.title,
                site=page.url.split("/")[2] if "/" in page.url else "",
                published_at=page.published_at,
                kind="document" if n == 3 else "web",
            )
            for n, page in enumerate(stored, 1)
        ],
        data={"fare": f"14 crowns{extra}"},
        data_citations={"/fare": claims[2].citations},
        gaps=[f"Winter timetable: no evidence was found.{extra}"],
        counts=Counts(supported=7, inference=1, removed=1),
    )
    report.markdown = markdown(report)[0]
    return report, stored


def add_job(tx, topic, status, owner="admin", **columns):
    columns |= {"id": new_id("job"), "owner": owner, "topic": topic, "status": status, "options": {}}
    tx.execute(
        f"INSERT INTO jobs ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))})",
        [*columns.values()],
    )
    if status not in ("queued", "running", "awaiting_approval"):
        tx.execute("UPDATE jobs SET finished_at = now() WHERE id = %s", (columns["id"],))
    return columns["id"]


def add_report(tx, extra="", owner="admin"):
    report, stored = sample(extra)
    job_id = add_job(tx, f"What does the ferry cost?{extra}", "completed", owner)
    add = """INSERT INTO sources (job_id, url, title, site, kind, status, reason, page_id)
             VALUES (%s, %s, %s, 'harbour.example', 'web', %s, %s, %s)"""
    for page in stored:
        pages.add(tx, page, owner=None)
        tx.execute(add, (job_id, page.url, page.title, "read", None, page.id))
    tx.execute(
        add, (job_id, "https://gone.example/", f"Gone{extra}", "failed", f"It answered 404.{extra}", None)
    )
    tx.execute("INSERT INTO reports VALUES (%s, %s)", (job_id, as_json(report)))
    events.emit_all(tx, job_id, research_events(1, extra, stored[0].id))
    return job_id


def research_events(section, extra="", page_id="page_none"):
    page = {
        "section": section,
        "url": "https://harbour.example/history",
        "title": f"A history of the ferry{extra}",
    }
    counts = {"supported": 1, "inference": 0, "removed": 0}
    return [
        ("search.done", {"section": section, "query": f"ferry fares{extra}", "hits": 8}),
        ("search.failed", {"section": section, "query": "ferry passes", "reason": f"It timed out.{extra}"}),
        ("source.read", page | {"site": f"harbour.example{extra}", "method": "http", "page_id": page_id}),
        ("source.failed", page | {"title": "Gone", "reason": f"It answered 404.{extra}"}),
        (
            "findings.kept",
            {
                "section": section,
                "title": "Fares",
                "round": 1,
                "count": 1,
                "samples": [page | {"text": PASSAGES[0] + extra}],
            },
        ),
        (
            "section.evaluated",
            {"section": section, "round": 1, "gaps": [f"Winter fares{extra}"], "queries": ["winter"]},
        ),
        (
            "section.verified",
            {"section": section, "title": f"Fares{extra}", "text": f"It costs 14 crowns.{extra}"} | counts,
        ),
    ]
