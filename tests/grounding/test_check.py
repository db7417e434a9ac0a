import random

import pytest

from citewell_worker.research.grounding.check import best_support, check, plant, tighten
from tests.grounding.written import written_claims

FERRY = (
    "Ferries | Harbour News | Varnholm (harbournews.example, published 2024-03-01)\nHistory\n"
    "The ferry opened on 3 May 1921 and carried 1,234,000 passengers in 2023, up from 980,000 in 2019. "
    "Maren Thessaly bought it from Oskar Lind for $4.5 million. It does not run in winter. "
    'Lind called the sale "a fair deal for the town". Its three boats run Helmos 3.10 with `max_speed = 12`.'
)
PLANS = (
    "Pricing (nimbus.example)\n| Plan | Seats | Projects | Price |\n|---|---|---|---|\n"
    "| Starter | 20 | 15 | $8 |\n| Team | 60 | 40 | $24 |"
)
CHINESE = (
    "海拓能源 (xinwen.example)\n海拓能源由張偉明於2015年3月在杭州創辦，2023年營收為12.5億元，利潤為3.1億元。"
    "該公司沒有海外工廠。陳國棟接替張偉明擔任董事長。"
)


@pytest.mark.parametrize(
    ("claim", "evidence", "named"),
    [
        ("The ferry carried 1,243,000 passengers in 2023.", FERRY, "1,243,000"),
        ("The ferry carried about 1.5 million passengers.", FERRY, "1.5 million"),
        ("The ferry carried more than 1.3 million passengers.", FERRY, "1.3 million"),
        ("It was sold for $4.5 billion.", FERRY, "$4.5 billion"),
        ("It was sold for €4.5 million.", FERRY, "€4.5 million"),
        ("The ferry opened on 5 March 1921.", FERRY, "5 March 1921"),
        ("The ferry opened in May 2019.", FERRY, "May 2019"),
        ("The ferry opened in the 1930s.", FERRY, "1930s"),
        ("Passengers rose 35% from 2019 to 2023.", FERRY, "35%"),
        ("The ferry has 264,000 seats.", FERRY, "264,000"),
        ("Its five boats run Helmos 3.10.", FERRY, "five"),
        ("The boats run Helmos 3.1.", FERRY, "3.1"),
        ("The boats set `max_speed = 1`.", FERRY, "max_speed = 1"),
        ('Lind called it "a great deal for the town".', FERRY, "a great deal"),
        ("It was bought by Anna Berg.", FERRY, "Anna Berg"),
        ("See https://ferry.example/history for more.", FERRY, "address"),
        ("渡轮2023年运送了1234万名乘客。", FERRY, "1234万"),
        ("Revenue was 12.5 billion yuan in 2023.", CHINESE, "12.5 billion"),
        ("海拓能源由李建国于2015年3月在杭州创办。", CHINESE, "李建国"),
        ("海拓能源创办于二〇一六年。", CHINESE, "二〇一六"),
        ("Team | 60 | $29", PLANS, "$29"),
    ],
)
def test_what_the_evidence_lacks_is_a_problem(claim, evidence, named):
    found = check(claim, [evidence])
    assert named in found.problem
    assert found.strict is False


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        ("The ferry carried 980,000 passengers in 2023.", FERRY),
        ("In 2019 the ferry carried 1,234,000 passengers.", FERRY),
        ("The ferry opened in 2024.", FERRY),
        ("Oskar Lind bought it from Maren Thessaly for $4.5m.", FERRY),
        ("Maren Lindqvist bought it from Oskar Lind.", FERRY),
        ("Maren Thessaly sold it for $4.5 million.", FERRY),
        ("It runs in winter.", FERRY),
        ("Maren Thessaly never bought it.", FERRY),
        (
            "The ferry carried 1,234,000 passengers in 2023, making tourism the island's economic engine.",
            FERRY,
        ),
        ("The Starter plan costs $24.", PLANS),
        ("The Team plan has 40 seats.", PLANS),
        ("Starter costs $24 and Team costs $8.", PLANS),
        ("Starter | 20 | 15 | $24", PLANS),
        ("Starter | 15 | 20 | $8", PLANS),
        ("海拓能源2023年营收为3.1亿元。", CHINESE),
        ("海拓能源由陈国栋于2015年3月在杭州创办。", CHINESE),
        ("张伟明接替陈国栋担任董事长。", CHINESE),
        ("该公司有海外工厂。", CHINESE),
    ],
)
def test_the_strict_rule_stops_what_is_misplaced_denied_or_added(claim, evidence):
    assert check(claim, [evidence]).strict is False


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        ("The ferry opened on May 3, 1921.", FERRY),
        ("In 2023, the ferry carried about 1.2 million passengers.", FERRY),
        ("Passengers rose 26% from 2019 to 2023.", FERRY),
        ("The ferry was bought by Maren Thessaly for USD 4,500,000.", FERRY),
        ("According to Harbour News, the ferry doesn't operate in winter.", FERRY),
        ('Lind called it "a fair deal ... the town."', FERRY),
        ("Team costs $24 and Starter costs $8.", PLANS),
        ("The Team plan has 60 seats.", PLANS),
        ("Team | $24 | 60 seats", PLANS),
        ("张伟明2015年在杭州创办了海拓能源。", CHINESE),
        ("海拓能源2023年营收为十二点五亿元。", CHINESE),
    ],
)
def test_a_rewording_stands_without_a_judge(claim, evidence):
    found = check(claim, [evidence])
    assert (found.problem, found.strict, found.verbatim) == (None, True, False)


@pytest.mark.parametrize(
    "claim",
    [
        "Team is roughly triple the price, and the dearer of the two.",
        "Neither of the 2 plans has changed for decades, and both offer 24/7 access.",
        "Starter is the first choice for one-person teams.",
        "两个套餐的差别十分明显，数十人的团队一般应选 Team。",
    ],
)
def test_a_conclusions_turns_of_phrase_are_no_figures(claim):
    assert check(claim, [PLANS]).problem is None


def test_only_a_whole_sentence_or_row_is_verbatim():
    assert check("It does not run in winter", [FERRY]).verbatim
    assert check("Team | 60 | 40 | $24", [PLANS]).verbatim
    assert check("该公司没有海外工厂。", [CHINESE]).verbatim
    assert not check("run in winter.", [FERRY]).verbatim
    assert not check("History", [FERRY]).verbatim


def test_a_translation_is_left_to_the_judge_with_its_names():
    found = check("Zhang Weiming founded it in March 2015; revenue was 1.25 billion yuan.", [CHINESE])
    assert (found.problem, found.strict, found.cross_language) == (None, None, True)
    assert found.doubts == ["Zhang Weiming"]
    german = check("Die Fähre wurde für 4,5 Millionen Dollar an eine Reederin verkauft.", [FERRY])
    assert (german.problem, german.strict) == (None, None)


def test_the_question_excuses_names_but_not_numbers_or_swaps():
    context = "Did Anna Berg pay $7 million?"
    assert check("Unlike Anna Berg, Thessaly bought it.", [FERRY], context=context).problem is None
    assert check("Thessaly paid $7 million.", [FERRY], context=context).problem
    swapped = check("Maren Thessaly bought it from Anna Berg for $4.5 million.", [FERRY], context=context)
    assert (swapped.strict, swapped.doubts) == (False, ["Anna Berg"])


def test_model_written_claims_are_almost_never_a_problem():
    claims = written_claims()
    rejected = [w.claim for w in claims if check(w.claim, w.evidence, context=w.context).problem]
    assert len(claims) > 150
    assert len(rejected) <= 0.02 * len(claims), rejected


def test_best_support_finds_what_a_claim_rests_on():
    passages = [PLANS, CHINESE, FERRY]
    assert best_support("Thessaly paid $4,500,000.", passages) == [2]
    assert best_support("The ferry opened in 1921, and the Team plan costs $24.", passages) == [0, 2]
    assert best_support("Volcanoes erupt.", passages) == best_support("Ferries run.", []) == []


def test_tighten_keeps_the_sentences_that_carry_the_claim():
    def span(claim, passage):
        return passage[slice(*tighten(claim, passage))]

    assert span("Thessaly bought it for $4.5m.", FERRY).startswith("Maren Thessaly bought")
    assert span("Thessaly bought it for $4.5m.", FERRY).endswith("$4.5 million.")
    assert span("Team costs $24.", PLANS) == "| Team | 60 | 40 | $24 |"
    assert span("该公司并无海外工厂。", CHINESE) == "該公司沒有海外工廠。"
    assert span("渡轮冬季停航。", FERRY) == FERRY


def test_a_planted_claim_is_false_by_its_passage():
    passages = {text for written in written_claims() for text in written.evidence}
    passages |= {"The harbour is open to foreign ships.", "這座港口是當地最重要的貿易中心。"}
    passages |= {
        "Nobody ever sails there at night.",
        "| Plan | Support |\n| Team | Email |",
        "夜里没有船进港。",
    }
    for passage in passages:
        for seed in range(5):
            claim = plant(passage, seed)
            assert claim == plant(passage, seed)
            assert claim and check(claim, [passage]).strict is False, passage
    assert plant("Welcome!", 1) is None
    assert "Section 27.2 (added in 2019)" in plant(
        "For details of replica slots, see Section 27.2 (added in 2019).", 1
    )


def test_a_keywords_case_and_a_cells_capital_mean_nothing():
    passage = "After a truncate, sequences keep their start value."
    found = check("`TRUNCATE` | Stay at their start value", [passage])
    assert (found.problem, found.doubts) == (None, [])


def test_a_claim_that_runs_on_or_repeats_itself_is_not_confirmed():
    assert "too long" in check("Acme 1 " * 200, [FERRY]).problem
    assert check("Acme buys Zed, " * 60, ["Acme buys Zed, " * 80]).strict is False


def test_no_text_breaks_the_checks():
    chance = random.Random(3)
    pieces = [
        *FERRY.split(),
        *PLANS.split(),
        *CHINESE,
        *'零十百千万亿点半月日年分之成|\n"“”`()-.,:/%$ \0²½٣İßﬁ',
    ]
    pieces += [
        "0",
        "9" * 400,
        "half",
        "a",
        "million",
        "century",
        "May",
        "Q3",
        "1/2",
        "12:30",
        "世纪",
        "\ud800",
    ]

    def text(size):
        return "".join(
            chance.choice(pieces) + chance.choice(["", " "]) for _ in range(chance.randrange(size))
        )

    for _ in range(1500):
        claim, passage = text(12), text(40)
        found = check(claim, [passage, chance.choice([FERRY, PLANS, CHINESE, ""])], context=text(5))
        assert not (found.problem and found.strict)
        start, end = tighten(claim, passage)
        assert 0 <= start <= end <= len(passage)
        assert set(best_support(claim, [passage, FERRY])) <= {0, 1}
        plant(passage, 1)


BATTERIES = (
    "Corvane (corvane.example)\n| Model | Capacity | Price |\n|---|---|---|\n"
    "| Keep 8 | 8 kWh | $3,960 |\n| Keep 12 | 12 kWh | $5,240 |\n| Keep 16 | 16 kWh | $6,710 |"
)
MOVE = (
    "The new site has 12,000 square metres of floor space, up from 7,500 today. Dispatch will stop for three "
    "days. Each day without dispatch loses about £15,000. The move costs £510,000 and saves £66,000 a year."
)


@pytest.mark.parametrize(
    ("claim", "evidence", "figure"),
    [
        ("The new site has 12,000 m² of floor space, 60% more than today's 7,500 m².", [MOVE], "60%"),
        ("The site offers 4,500 square metres more.", [MOVE], "4,500 square metres"),
        ("The stoppage would therefore cost about £45,000.", [MOVE], "£45,000"),
        ("The £510,000 would be recovered in about 7.7 years.", [MOVE], "7.7 years"),
        ("With the stoppage, the move comes to £555,000.", [MOVE], "£555,000"),
        ("停工将造成约4.5万英镑的损失。", [MOVE], "4.5万英镑"),
        ("列车每小时行驶42公里。", ["线路全长36.4公里，全程运行52分钟。"], "42公里"),
        ("The makers list 15 models.", [BATTERIES] * 5, "15"),
        ("Keep 12 | 12 kWh | $5,240 | $437", [BATTERIES], "$437"),
        ("Keep 12 | $5,240 | $1,280", [BATTERIES], "$1,280"),
        ("The ferry has 254,000 seats.", [FERRY], "254,000"),
        ("海拓能源2023年的成本为9.4亿元。", [CHINESE], "9.4亿元"),
    ],
)
def test_arithmetic_that_no_word_announces_is_left_to_a_trusted_judge(claim, evidence, figure):
    found = check(claim, evidence)
    assert (found.problem, found.strict) == (None, False)
    assert figure in found.doubts


@pytest.mark.parametrize(
    ("claim", "evidence"),
    [
        ("The stoppage would therefore cost about £38,000.", [MOVE]),
        ("The £510,000 would be recovered in about 5.2 years.", [MOVE]),
        ("The new site has 19,500 square metres of floor space.", [MOVE]),
        ("The makers list 17 models.", [BATTERIES] * 5),
    ],
)
def test_wrong_arithmetic_is_a_problem(claim, evidence):
    assert check(claim, evidence).problem


def test_few_numbers_pass_for_arithmetic_by_chance():
    prices = range(1010, 100_000, 490)
    passed = [n for n in prices if not check(f"The bill would be £{n:,}.", [MOVE, BATTERIES]).problem]
    assert len(passed) < 0.1 * len(prices)


def test_a_row_is_worked_out_from_its_own_figures():
    header = "Model | Capacity | Price | Price per kWh"
    right = check("Keep 12 | 12 kWh | $5,240 | $437", [BATTERIES], header=header)
    assert (right.problem, right.doubts) == (None, [])
    assert "$330" in check("Keep 12 | 12 kWh | $5,240 | $330", [BATTERIES], header=header).problem
    assert "$330" in check("Keep 12 | 12 kWh | $5,240 | $330 per kWh", [BATTERIES]).problem


def test_a_unit_is_no_name():
    passage = "The Keep 12 holds 12 kWh and costs $5,240."
    right = check("The Keep 12 costs $437 per kWh.", [passage])
    assert (right.problem, right.doubts) == (None, [])
    other = check("The Keep 12 costs $437 per MWh.", [passage])
    assert (other.problem, other.strict, other.doubts) == (None, False, ["MWh"])


@pytest.mark.parametrize(
    ("claim", "evidence", "doubt"),
    [
        ("The ferry carried 980,000 passengers in 2023.", FERRY, "980,000"),
        ("Oskar Lind bought it from Maren Thessaly for $4.5m.", FERRY, "Oskar Lind"),
        ("The Starter plan costs $24.", PLANS, "$24"),
        ("Starter | 15 | 20 | $8", PLANS, "15"),
        ("海拓能源2023年营收为3.1亿元。", CHINESE, "3.1亿元"),
        ("海拓能源由陈国栋于2015年3月在杭州创办。", CHINESE, "陈国栋"),
    ],
)
def test_the_judge_is_pointed_at_what_belongs_to_something_else(claim, evidence, doubt):
    assert doubt in check(claim, [evidence]).doubts
