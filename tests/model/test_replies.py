import json
import random

import jsonschema
import pytest

from citewell_worker.model.fitting import Misfit
from citewell_worker.model.replies import loop_start, parse, without_thinking


def closed(**fields):
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


CLAIM = closed(
    text={"type": "string"},
    cites={"type": "array", "items": {"type": "integer"}},
    kind={"type": "string", "enum": ["fact", "inference"]},
)
SCHEMA = closed(claims={"type": "array", "items": CLAIM})
ONE = {"text": "Ferries run.", "cites": [3], "kind": "fact"}
ITEM = json.dumps(ONE)
WHOLE = json.dumps({"claims": [ONE]})


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{WHOLE}\n```",
        f"Passage [3] says so {{sic}}. Here:\n{WHOLE}\nHope that helps!",
        f'<think>Maybe {{"claims": []}}</think>{WHOLE}',
        f'Maybe {{"claims": []}}.\n</think>\n{WHOLE}',
        f"[{ITEM}]",
        f"[{WHOLE}]",
        f'{{"section": {WHOLE}}}',
        f'{{"Claims": {ITEM}, "note": 1}}',
        f'{{"claims": [{ITEM}, 7, {{"cites": [1]}},]}}',
        f'{{"claims": [{ITEM}, {{"cites": [1], "kind": "fact", "text": "The fare is 1',
        f'{{"claims": [{ITEM}, {{"text": "Half.", "kind": "fact", "cites": [1, 2',
        f'{{"claims": [{ITEM}, {ITEM}, {ITEM}',
        WHOLE[:-1],
        WHOLE.replace('"', "'"),
        WHOLE.replace("[3]", '["3"]').replace("fact", "Fact"),
        WHOLE.replace("[3]", '"[3]"'),
        WHOLE.replace("[3]", "3.0"),
    ],
)
def test_harmless_slips_are_mended(text):
    assert parse(without_thinking(text), SCHEMA)[0] == {"claims": [ONE]}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"C:\Data \d+", r"C:\Data \d+"),
        ("two\nlines", "two\nlines"),
        ('the "Star" ferry', 'the "Star" ferry'),
        ("Qwen writes </think> last", "Qwen writes </think> last"),
    ],
)
def test_text_survives_repair(written, meant):
    data, cut_off = parse(without_thinking(WHOLE.replace("Ferries run.", written)), SCHEMA)
    assert (data["claims"][0]["text"], cut_off) == (meant, False)


@pytest.mark.parametrize(
    "text",
    ["", "No.", "{}", '{"other": 1}', '{"claims": [{"text": "Half', WHOLE.replace("fact", "x"), "[" * 9999],
)
def test_what_cannot_be_used_is_refused(text):
    with pytest.raises(Misfit):
        parse(text, SCHEMA)


def test_verdicts_keep_their_places():
    schema = closed(ok={"type": "array", "items": {"type": "boolean"}})
    assert parse('{"ok": ["yes", true, 0, true, tr', schema) == ({"ok": [True, True, False, True]}, True)
    with pytest.raises(Misfit):
        parse('{"ok": [false, "maybe", true]}', schema)


def test_similar_rows_are_no_loop():
    assert loop_start("".join(f"| Model {n} | $20 a month | yes | yes |\n" for n in range(200))) is None
    assert loop_start("true, " * 100) is None


def random_reply(chance):
    words = ["ferry", "渡轮", '"', "\\", "{", "]", ",", "\n", "12", "'", "}"]
    claims = [
        ONE | {"text": f"{n} " + "".join(chance.choices(words, k=6)), "cites": chance.sample(range(200), 2)}
        for n in range(chance.randint(1, 4))
    ]
    return claims, json.dumps({"claims": claims}, ensure_ascii=False, indent=chance.choice([None, 1]))


def test_a_reply_cut_anywhere_gives_only_whole_items():
    chance = random.Random(1)
    usable = 0
    for _ in range(3000):
        claims, text = random_reply(chance)
        try:
            data, cut_off = parse(text[: chance.randrange(len(text))], SCHEMA, cut_off=True)
        except Misfit:
            continue
        usable += 1
        assert cut_off
        assert data["claims"] == claims[: len(data["claims"])]
    assert usable > 1000


def test_a_damaged_reply_fits_the_schema_or_is_refused():
    chance = random.Random(2)
    validator = jsonschema.Draft202012Validator(SCHEMA)
    noise = [*'{}[]",:\\\n\0', "null", "NaN", "1e999", "\\ud800", "```", "<think>", "true", "9" * 5000]
    usable = 0
    for _ in range(2000):
        _, text = random_reply(chance)
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(["", *noise]) + text[at + chance.randint(0, 5) :]
        try:
            data, _ = parse(without_thinking(text), SCHEMA)
        except Misfit:
            continue
        usable += 1
        validator.validate(data)
        json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    assert usable > 500
