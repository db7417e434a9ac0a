"""Which sentences carry a claim, and whether it says what they say."""

from collections.abc import Sequence

from citewell_worker.research.grounding import words
from citewell_worker.research.grounding.reading import Reading, Sentence, Token
from citewell_worker.research.grounding.slots import shared_runs

MAX_NEW_SHARE = 0.34
"""Of a claim's words. More lets additions through; less stops honest rewording."""
MAX_NEW_SHARE_WITH_FIGURE = 0.5
"""A figure in its right place is itself a sign that the claim tells the same fact."""
MAX_NEW_IN_A_ROW = 2.5
Place = tuple[Sentence, int]
_DENYING_PREFIXES = ("un", "in", "im", "non", "dis", "il", "ir")
_CLAUSE_ENDS = frozenset([",", ";", ":", "|", "but", "while", "whereas", "although", "但", "而"])


def overlap(tokens: Sequence[Token], sentence: Sentence) -> float:
    keys = {token.key: token.weight for token in tokens}
    return sum(weight for key, weight in keys.items() if key in sentence.places)


def _likeness(claim: Sentence, sentence: Sentence) -> float:
    """Shared words, with their order to break ties."""
    theirs = sentence.tokens
    pairs = sum(
        any(theirs[at - 1].key == before.key for at in sentence.places.get(token.key, ()))
        for before, token in zip(claim.tokens, claim.tokens[1:], strict=False)
    )
    return (overlap(claim.tokens, sentence) + 0.2 * pairs) * (0.4 if sentence.is_header else 1)


def carriers(claim: Sentence, readings: Sequence[Reading]) -> list[Sentence]:
    """One or two neighbouring sentences of each passage that adds something, the likeliest first."""
    best = [
        (max((_likeness(claim, s), -n) for n, s in enumerate(reading.sentences)), reading)
        for reading in readings
        if reading.sentences
    ]
    chosen: list[Sentence] = []
    left = [token for token in claim.tokens if token.weight]
    for (_, place), reading in sorted(best, key=lambda pair: pair[0], reverse=True):
        first = reading.sentences[-place]
        if chosen:
            first = max(reading.sentences, key=lambda s: (overlap(left, s), s is first))
        at = reading.sentences.index(first)
        if chosen and overlap(left, first) < 1:
            continue
        chosen.append(first)
        left = [token for token in left if token.key not in first.places]
        # Any two rows of a table may be compared, but a row of the claim's rests on one.
        if first.is_row:
            beside = [] if claim.is_row and first.columns else [s for s in reading.sentences if s.is_row]
        elif claim.is_row or _shares_only_names(claim, first):
            beside = reading.sentences
        else:
            beside = reading.sentences[max(0, at - 1) : at + 2]
        for _ in range(4 if first.is_row or claim.is_row else 1):
            second = max(
                [s for s in beside if not s.is_header],
                key=lambda sentence: overlap(left, sentence),
                default=None,
            )
            if second and overlap(left, second) >= 1:
                chosen.append(second)
                left = [token for token in left if token.key not in second.places]
    return chosen


def _shares_only_names(claim: Sentence, sentence: Sentence) -> bool:
    """Then it gives the subject, which any later sentence may go on about."""
    shared = [token for token in claim.tokens if token.weight and token.key in sentence.places]
    return all(token.name or (token.figure and token.figure.is_label) for token in shared)


def is_covered(claim: Sentence, sentences: Sequence[Sentence], excused: set[Token]) -> bool:
    """Whether few of the claim's words are new, and no phrase is."""
    total = new = in_a_row = 0.0
    same = {words.SAME.get(token.word) for sentence in sentences for token in sentence.tokens} - {None}
    for token in claim.tokens:
        total += token.weight
        if not token.weight:
            continue
        if (
            token in excused
            or words.SAME.get(token.word) in same
            or any(token.key in s.places for s in sentences)
        ):
            in_a_row = 0
            continue
        new += token.weight
        in_a_row += token.weight
        if in_a_row > MAX_NEW_IN_A_ROW:
            return False
    has_figure = any(token.figure and not token.figure.loose for token in claim.tokens)
    share = MAX_NEW_SHARE_WITH_FIGURE if has_figure else MAX_NEW_SHARE
    return total > 0 and new <= max(share * total, 1.1 if total >= 3 else 0)


def disagrees(claim: Sentence, sentences: Sequence[Sentence]) -> bool:
    """Whether one denies what the other says, or says its opposite."""
    forth: dict[Place, Place] = {}
    runs = [(run, sentence) for sentence in sentences for run in shared_runs(claim, sentence)]
    for (i, p, size), sentence in sorted(runs, key=lambda pair: -pair[0][2]):
        for n in range(size):
            forth.setdefault((claim, i + n), (sentence, p + n))
    back = {theirs: ours for ours, theirs in forth.items()}
    if _denies(claim, forth) or any(_denies(sentence, back) for sentence in sentences):
        return True
    new = claim.places.keys() - {key for sentence in sentences for key in sentence.places}
    lost = sentences[0].places.keys() - claim.places.keys()
    denials = [sum(token.negation for token in sentence.tokens) for sentence in (claim, *sentences)]
    if denials[0] > sum(denials[1:]) and not claim.is_row:
        return True
    if any(
        (one in new and other in lost) or (other in new and one in lost) for one, other in words.OPPOSITES
    ):
        return True
    pairs = ((key, others) for keys, others in ((new, lost), (lost, new)) for key in keys if len(key) > 3)
    return any(prefix + key in others for key, others in pairs for prefix in _DENYING_PREFIXES)


def _denies(sentence: Sentence, partners: dict[Place, Place]) -> bool:
    """Whether a negation bears on words that the other side has without one."""
    for index, token in enumerate(sentence.tokens):
        if not token.negation:
            continue
        before, after = partners.get((sentence, index - 1)), partners.get((sentence, index + 1))
        if before and after == (before[0], before[1] + 1):
            return True
        if (sentence, index) in partners and (after or before):
            other, at = partners[sentence, index]
            if after == (other, at + 1):
                continue
        places = (partners.get((sentence, at)) for at in _after(sentence.tokens, index))
        if (denied := next(filter(None, places), None)) and not _is_denied(denied[0].tokens, denied[1]):
            return True
    return False


def _after(tokens: list[Token], index: int) -> list[int]:
    """The first words that a negation bears on."""
    found: list[int] = []
    for at in range(index + 1, len(tokens)):
        if tokens[at].key in _CLAUSE_ENDS or len(found) == 2:
            break
        if tokens[at].weight:
            found.append(at)
    return found


def _is_denied(tokens: list[Token], index: int) -> bool:
    for at in range(index - 1, 0, -1):
        if tokens[at].negation:
            return True
        if tokens[at].key in _CLAUSE_ENDS or tokens[index].place - tokens[at].place > 5:
            break
    return False
