from datetime import UTC, date, datetime

import pytest

from citewell.schemas.options import JobOptions
from citewell_worker.research import steering
from tests.research.jobs import answering, calls, plan
from tests.world import QUESTIONS

FACT = QUESTIONS["fact"].question


def read(said, *rules, **given):
    listed = [dict(zip(["words", "name", "value"], rule, strict=True)) for rule in rules]
    return steering.read(listed, said, JobOptions(**given))


def test_rules_in_the_users_words_become_options():
    said = "Tidal power, in French, 300 words, not from Reddit, published since 2024, official sources only"
    found = read(
        said,
        ("in french", "language", "fr"),
        ("300 words", "words", "300"),
        ("not from Reddit", "not_site", "https://www.reddit.com/"),
        ("since 2024", "after", "2024-01-01"),
        ("official sources only", "sources", "official"),
    )
    expected = {"language": "fr", "words": 300, "exclude_domains": ["reddit.com"], "after": date(2024, 1, 1)}
    assert (found.options, found.source_rule) == (expected, "official sources only")


@pytest.mark.parametrize(
    "rule",
    [
        ("only from example.com", "only_site", "example.com"),
        ("tidal power", "only_site", "example.com"),
        ("tidal power", "after", "recently"),
        ("tidal power", "words", "3"),
        ("how much tidal power", "sources", "tidal"),
    ],
)
def test_a_rule_that_the_model_made_up_is_ignored(rule):
    assert read("How much tidal power?", rule) == steering.Steering()


def test_options_outrank_words():
    assert read("in French", ("in French", "language", "fr"), language="de").options == {}


@pytest.mark.parametrize(("tag", "code"), [("zh-TW", "zh-Hant"), ("ZH_cn", "zh-Hans"), ("pt-BR", "pt")])
def test_language_tags(tag, code):
    assert steering.language_code(tag) == code


def test_a_site_excluded_in_words_is_not_cited_though_it_was_read_first(jobs, world):
    host = world.url_of("barrage").split("/")[2].split(":")[0]
    outline = plan(("Power", "Varnholm barrage power"), rules=[(f"not {host}", "not_site", host)])
    with answering(world, plan=outline):
        report = jobs.report(jobs.run(FACT, instructions=f"Use anything, but not {host}"))
    assert not any(f"//{host}:" in source["url"] for source in report["sources"])


def test_under_a_source_rule_only_picked_pages_are_evidence(jobs, world):
    outline = plan(("Power", "Varnholm barrage power"), rules=[("official sources only", "sources", "")])
    with answering(world, plan=outline, pick={"read": [2]}):
        report = jobs.report(jobs.run(FACT, instructions="Official sources only"))
    assert len(report["sources"]) == 1
    assert "official sources only" in calls(world, "pick")[0].prompt


def test_options_shape_the_plan_and_the_planner_knows_the_date(jobs, world):
    job = jobs.run(
        FACT, depth="standard", sections=["Output"], max_sections=2, queries_per_section=1, max_rounds=1
    )
    assert job["plan"]["sections"][0]["title"] == "Output" and len(job["plan"]["sections"]) <= 2
    assert all(len(section["queries"]) == 1 for section in job["plan"]["sections"])
    assert datetime.now(UTC).date().isoformat() in calls(world, "plan")[0].prompt


def test_a_date_range_leaves_out_older_pages(jobs):
    everything = jobs.report(jobs.run("Varnholm"))["sources"]
    newest = max(source["published_at"] for source in everything)
    assert min(source["published_at"] for source in everything) < newest
    assert all(
        source["published_at"] >= newest
        for source in jobs.report(jobs.run("Varnholm", after=newest))["sources"]
    )
