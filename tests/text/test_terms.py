import math
import random

import pytest

from citewell_worker.text.ranking import Index, fingerprint, same_text, similarity
from citewell_worker.text.terms import count_tokens, fold, language_of, terms, to_script


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The workers were running", ["worker", "run"]),
        ("電腦", ["电", "脑", "电脑"]),
        ("ＧＰＵ价格", ["gpu", "价", "格", "价格"]),
        ("C++ and C#", ["c++", "c#"]),
        ("max_wal_size", ["max_wal_size", "max", "wal", "size"]),
        ("1,200.5 in the US", ["1200.5", "us"]),
        ("v3.14", ["v3.14", "3.14"]),
        ("Привет हिन्दी", ["привет", "हिन्दी"]),
        ("\x00 \ud800 ___", []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


def test_both_chinese_scripts_fold_alike_and_folding_twice_changes_nothing():
    assert fold("臺灣的頭髮，看著裡面") == fold("台湾的头发,看着里面")
    folded = fold("".join(map(chr, range(0x4E00, 0xA000))))
    assert fold(folded) == folded


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("头发和皇后 GPU", "zh-Hant", "頭髮和皇后 GPU"),
        ("什么时候", "zh-TW", "什麼時候"),
        ("什麼時候，什么著作", "zh-Hans", "什么时候，什么著作"),
        ("東京の天気", "ja", "東京の天気"),
    ],
)
def test_to_script(text, language, expected):
    assert to_script(text, language) == expected


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Postgres vs MySQL", "en"),
        ("Los Angeles rents", "en"),
        ("Nestlé revenue in São Paulo", "en"),
        ("What does 内卷 mean?", "en"),
        ("PostgreSQL logical replication 的限制", "zh-Hans"),
        ("《The Lord of the Rings》的作者是谁", "zh-Hans"),
        ("臺灣半導體產業", "zh-Hant"),
        ("東京の天気は", "ja"),
        ("삼성전자 주가 전망", "ko"),
        ("Giá vàng hôm nay", "vi"),
        ("Pin thể rắn là gì?", "vi"),
        ("Wie funktioniert eine Wärmepumpe?", "de"),
        ("¿Cómo funciona una bomba de calor?", "es"),
        ("Comment fonctionne une pompe à chaleur ?", "fr"),
        ("Как работает PostgreSQL?", "ru"),
        ("", "en"),
    ],
)
def test_language_of(text, language):
    assert language_of(text) == language


def test_token_estimate_allows_a_token_for_each_word_digit_and_chinese_character():
    assert count_tokens("") == 0
    assert 9 <= count_tokens("The quick brown fox jumps over the lazy dog") <= 13
    assert 100 <= count_tokens("研究" * 50) <= 120
    assert count_tokens("1234567890") >= 10


def test_scores_are_bm25():
    index = Index([["a", "a", "b"], ["b"], []])
    expected = math.log(1 + 2.5 / 1.5) * 2 / (2 + 1.2 * (0.25 + 0.75 * 3 / (4 / 3)))
    assert index.scores(["a", "a", "unknown"]) == pytest.approx([expected, 0, 0])
    assert index.scores(["b"])[1] > index.scores(["b"])[0] > 0
    assert Index([]).scores(["a"]) == []
    assert Index([[]]).scores(["a"]) == [0]


def test_similarity():
    assert similarity(["a", "b", "c"], ["b", "c", "d"]) == 0.5
    assert similarity([], []) == 0


@pytest.mark.parametrize("chinese", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_mirror_is_the_same_text_and_a_quotation_is_not(seed, chinese):
    chance = random.Random(seed)

    def words(count):
        numbers = [chance.randrange(3000) for _ in range(count)]
        return "".join(chr(0x4E00 + n) if chinese else f"w{n} " for n in numbers)

    article, template = words(800), words(300)
    original = fingerprint(words(30) + article + words(30))
    assert len(original) <= 100
    assert same_text(original, fingerprint(words(100) + article + words(150)))
    assert not same_text(original, fingerprint(article[: len(article) // 5] + words(600)))
    assert not same_text(original, fingerprint(article[: len(article) // 5]))
    assert not same_text(fingerprint(template + words(300)), fingerprint(template + words(300)))
    assert not same_text(fingerprint(""), fingerprint(""))
