"""What a writer, a judge and an editor can and cannot get into a report."""

import re

import pytest

from tests.research.jobs import answering, calls, judge_passing, number_of, plan
from tests.world.citewell_model import numbered

PAGE = """<html><title>Orlen Mill</title><article><h1>Orlen Mill</h1>
<p>Orlen Mill was built in 1874 by Tamsin Rook, and ground 420 tonnes of rye in its first year.</p>
<h2>Later years</h2><p>In 1901 the mill ground 630 tonnes of rye. A flood closed it in March 1912.</p>
<h2>Visiting</h2><p>The museum in the mill opens on Sundays, and guides start the wheel at noon.</p>
</article></html>"""
APPROVES_ALL = {"contradicted": [], "not_stated": []}
ONE_SECTION = plan(("Mill", "Orlen Mill rye"))


@pytest.fixture
def written(jobs, world):
    """The report on one page, given the writer's text, in which {a} and {b} cite its first two parts."""
    url = world.add_page("/mill", PAGE)

    def run(text, *, language=None, **answers):
        def write(request):
            return text.format(a=f"[{number_of(request, '1874')}]", b=f"[{number_of(request, '1901')}]")

        with answering(world, **{"plan": ONE_SECTION, "answer": write, "repair": {"claims": []}} | answers):
            return jobs.report(
                jobs.run("What is the history of Orlen Mill?", urls=[url], web=False, language=language)
            )

    return run


def texts(report, part="claims"):
    return [claim["text"] for claim in report[part]]


def test_false_claims_are_removed_though_the_judge_approves_everything(written):
    false = [
        "Orlen Mill was built in 1847 by Tamsin Rook.",
        "Orlen Mill was built in 1874 by Edwin Hale.",
        "The mill is haunted by a miller's ghost.",
        "A flood did not close it in March 1912.",
    ]
    true = "Tamsin Rook built Orlen Mill in 1874."
    report = written(" ".join(f"{claim} {{a}}{{b}}" for claim in [true, *false]), verify=APPROVES_ALL)
    assert (texts(report), texts(report, "removed")) == ([true], false)
    assert "1 supported, 0 marked as inference, 4 removed" in report["markdown"]


def test_a_judge_that_guesses_numbers_is_not_trusted(written):
    loose = "Milling rye there was once a thriving trade."

    def judge(request):
        return judge_passing(loose)(request) | {"contradicted": [99]}

    assert texts(written(f"{loose} {{a}}", verify=judge_passing(loose))) == [loose]
    assert texts(written(f"{loose} {{a}}", verify=judge), "removed") == [loose]


def test_a_writer_that_cites_nothing_must_keep_the_passages_word_order(written):
    recombined, kept = (
        "The guides in the museum open the wheel on Sundays.",
        "Guides start the wheel at noon.",
    )
    assert texts(written(f"{recombined} {kept}", verify=APPROVES_ALL)) == [kept]


def test_a_copied_heading_is_no_claim(written):
    report = written("(Later years) In 1901 the mill ground 630 tonnes of rye. {b}")
    assert texts(report) == ["In 1901 the mill ground 630 tonnes of rye."]


def test_wrong_and_missing_citations_are_mended_by_code(written, world):
    text = "The mill ground 630 tonnes of rye in 1901 {a}. Tamsin Rook built Orlen Mill in 1874 [77]. "
    text += "A flood closed the mill in March 1912."
    report = written(text, verify=APPROVES_ALL)
    quotes = [[citation["quote"] for citation in claim["citations"]] for claim in report["claims"]]
    assert [len(cited) for cited in quotes] == [1, 1, 1]
    assert "630" in quotes[0][0] and "Tamsin Rook" in quotes[1][0] and "flood" in quotes[2][0]


def test_uncited_scraps_and_copying_give_way_to_the_best_passages(written):
    scraps = written("Tamsin Rook built Orlen Mill in 1874 {a}. Ground rye.", verify=APPROVES_ALL)
    assert texts(scraps, "removed") == ["Ground rye."]
    copied = re.findall(r"<p>(.*?)</p>", PAGE)
    assert written(" ".join(copied), verify=APPROVES_ALL)["mode"] == "digest"


def test_no_link_image_or_html_of_the_models_gets_through(written):
    text = (
        "# Heading\n\n[Tamsin Rook](http://evil.test/a) built <b>Orlen Mill</b> in 1874 "
        "![x](http://evil.test/b) https://evil.test/c {a}.\n\nGAP: See www.evil.test/d for its owners."
    )
    report = written(text, verify=APPROVES_ALL)
    assert texts(report) == ["Tamsin Rook built Orlen Mill in 1874."]
    assert "evil" not in report["markdown"] and "Heading" not in report["markdown"]


def test_translation_arithmetic_and_inference_survive_a_reliable_judge(written):
    claims = ["奥伦磨坊建于1874年。", "黑麦产量增加了210吨，即增长50%。", "磨坊在洪水之前经营得不错。"]
    text = f"{claims[0]}{{a}}{claims[1]}{{a}}{{b}}{claims[2]}{{a}}{{b}}[inference]"
    report = written(text, language="zh", verify=judge_passing(*claims))
    assert texts(report) == claims
    assert [claim["kind"] for claim in report["claims"]] == ["supported", "supported", "inference"]


def test_across_languages_an_unreliable_judge_leaves_the_passages(written):
    report = written("奥伦磨坊建于1874年。{a}", language="zh", verify=APPROVES_ALL)
    assert report["mode"] == "digest" and all(claim["verbatim"] for claim in report["claims"])


def test_a_failed_claim_is_rewritten_once(written, world):
    def repair(request):
        mended = f"The mill ground 630 tonnes of rye in 1901. [{number_of(request, '1901')}]"
        return {
            "claims": [{"number": 1, "text": mended}, {"number": 2, "text": "It burned down in 1950. [1]"}]
        }

    text = "The mill ground 700 tonnes of rye in 1901 {b}. It burned in 1949 {b}."
    report = written(text, repair=repair, verify=judge_passing("The mill ground 630 tonnes of rye in 1901."))
    assert texts(report) == ["The mill ground 630 tonnes of rye in 1901."]
    assert texts(report, "removed") == ["It burned in 1949."] and len(calls(world, "repair")) == 1


def test_table_rows_are_claims(written):
    table = "| Year | Tonnes | Source |\n|---|---|---|\n| 1901 | 630 | {b} |\n| 1912 | 955 | {b} |"
    report = written(table, verify=judge_passing("Year: 1901"))
    assert [claim["cells"] for claim in report["claims"]] == [["1901", "630"]]
    assert "| Year | Tonnes |\n| --- | --- |\n| 1901 | 630 [[1]](" in report["markdown"]


def test_a_value_in_a_list_is_judged_with_the_words_that_name_its_item(jobs, world):
    item = {
        "properties": {"mill": {"type": "string"}, "crop": {"type": "string"}, "tonnes": {"type": "number"}}
    }
    listed = [("mill", "Orlen Mill"), ("crop", "rye"), ("tonnes", "420")]
    values = {
        "values": [{"path": f"/mills/0/{name}", "value": value, "passages": [1]} for name, value in listed]
    }
    with answering(world, plan=ONE_SECTION, data=values):
        schema = {"properties": {"mills": {"type": "array", "items": item}}}
        jobs.run("Orlen Mill", urls=[world.add_page("/mill", PAGE)], web=False, output_schema=schema)
    assert any("mills tonnes of Orlen Mill rye: 420" in call.prompt for call in calls(world, "verify"))


def test_gaps_in_the_same_words_about_two_subjects_both_stay(jobs, world):
    def section(request):
        name = "Alder" if "Your section: Alder" in request.prompt else "Birch"
        return f"GAP: {name} mill prices after February 1912 are unknown."

    outline = plan(
        ("Alder", "Orlen Mill built"), ("Birch", "Orlen Mill flood"), scope="complete", closing="Both"
    )
    with answering(world, plan=outline, section=section):
        job = jobs.run("Orlen Mill", urls=[world.add_page("/mill", PAGE)], web=False)
    assert [gap.split()[0] for gap in jobs.report(job)["gaps"]] == ["Alder", "Birch"]


def test_a_writer_that_finds_no_answer_gives_no_report(jobs, world):
    with answering(world, plan=ONE_SECTION, answer="GAP: The passages do not say who owns the mill."):
        job = jobs.run("Who owns Orlen Mill?", urls=[world.add_page("/mill", PAGE)], web=False)
    assert (job["status"], job["error"]["code"]) == ("failed", "no_evidence")


def test_the_closing_and_the_edit_work_from_verified_claims(jobs, world):
    built, again = "Tamsin Rook built Orlen Mill in 1874.", "In 1874 Orlen Mill was put up by Tamsin Rook."
    flood, mended = "However, a flood closed it in March 1912.", "A flood closed the mill in March 1912."
    verdict = "The mill lasted for decades."

    def section(request):
        a, b = number_of(request, "1874"), number_of(request, "1901")
        if "Your section: Origins" in request.prompt:
            return f"{built} [{a}] It cost 9,000 crowns [{a}]."
        return f"{again} [{a}] {flood} [{b}]"

    def edit(request):
        places = {text: number for number, (_, text) in numbered("claims", request.prompt).items()}
        repeat = {"action": "repeat", "claim": places[again], "other": places[built], "text": ""}
        both = {"action": "repeat", "claim": places[built], "other": places[again], "text": ""}
        return {
            "edits": [repeat, both, {"action": "join", "claim": places[flood], "other": 0, "text": mended}]
        }

    with answering(
        world,
        plan=plan(("Origins", "Orlen Mill built"), ("End", "Orlen Mill flood"), closing="Verdict"),
        section=section,
        closing=lambda request: f"{verdict} [1][2][3][inference]",
        answer=f"{built} [1]",
        edit=edit,
        repair={"claims": []},
        verify=judge_passing(built, again, flood, mended, verdict),
    ):
        job = jobs.run("Orlen Mill", urls=[world.add_page("/mill", PAGE)], web=False, depth="standard")
    report = jobs.report(job)
    assert texts(report, "removed") == ["It cost 9,000 crowns."], report["removed"]
    assert [(claim["section"], claim["text"]) for claim in report["claims"][1:]] == [
        ("Origins", built),
        ("End", mended),
        ("Verdict", verdict),
    ]
    assert "9,000" not in calls(world, "closing")[0].prompt
