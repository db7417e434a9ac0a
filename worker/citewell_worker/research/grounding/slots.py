"""Whether a claim's figures and names stand where the evidence has them.

A figure or name that is somewhere in the evidence may still be the wrong one. So each is tried in the place
of every other of its kind: if the claim's surrounding words fit another's place better, it was swapped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from citewell_worker.research.grounding import words
from citewell_worker.research.grounding.figures import Figure
from citewell_worker.research.grounding.names import is_everyday
from citewell_worker.research.grounding.reading import EDGE, Sentence, Token

_JOINERS = frozenset([",", "、", "and", "or", "the", "和", "与", "及", "以", "或"])
_CLAUSE_ENDS = frozenset(
    [",", ";", "and", "while", "whereas", "than", "versus", "compared", "against", "而", "比"]
)
_MOST_PLACES = 3
_PASSIVE = frozenset(["by", "被", "由"])


@dataclass(frozen=True, slots=True)
class Slot:
    """Tokens `first` to `last` (exclusive) of a sentence."""

    sentence: Sentence
    first: int
    last: int

    @property
    def tokens(self) -> list[Token]:
        return self.sentence.tokens[self.first : self.last]

    @property
    def keys(self) -> list[str]:
        return [token.key for token in self.tokens]

    @property
    def figure(self) -> Figure:
        figure = self.sentence.tokens[self.first].figure
        assert figure
        return figure

    @property
    def text(self) -> str:
        return self.sentence.written(self.first, self.last)


@dataclass(frozen=True, slots=True)
class Fit:
    left: float = 0
    right: float = 0
    """How much of the wording on each side is the very same."""
    near: float = 0
    """How many of the same words are close by, in any order."""

    @property
    def run(self) -> float:
        return self.left + self.right

    @property
    def total(self) -> float:
        return self.near + self.run / 2


def fit(claimed: Slot, given: Slot) -> Fit:
    ours = claimed.sentence.tokens
    column = column_of(given)
    best: dict[str, float] = {}
    for index, token in enumerate(ours):
        if token.weight and not claimed.first <= index < claimed.last:
            here = _closeness(claimed, index)
            for other in given.sentence.places.get(token.key, ()):
                if not given.first <= other < given.last:
                    same_side = (index < claimed.first) == (other < given.first)
                    score = token.weight * (
                        0.15 + here * _closeness(given, other) * (1 if same_side else 0.8)
                    )
                    best[token.key] = max(score, best.get(token.key, 0))
            if token.key in column:
                best[token.key] = max(token.weight * (0.15 + here), best.get(token.key, 0))
    return Fit(*_runs(claimed, given), sum(best.values()))


def _runs(claimed: Slot, given: Slot) -> tuple[float, float]:
    ours, theirs = claimed.sentence.tokens, given.sentence.tokens
    before, after = theirs[given.first - 1 :: -1], theirs[given.last :]
    if "(" in given.sentence.places and "(" not in claimed.sentence.places and not theirs[given.first].aside:
        before, after = ([token for token in side if not token.aside] for side in (before, after))
    return _run(ours[claimed.first - 1 :: -1], before), _run(ours[claimed.last :], after)


def _closeness(slot: Slot, index: int) -> float:
    tokens = slot.sentence.tokens
    if slot.sentence.is_row:
        # A row's first cell names what every other cell is about.
        between = tokens[min(index, slot.first) : max(index, slot.first)]
        if any(token.key == "|" for token in between):
            return 0.8 if tokens[index] in slot.sentence.cells[0] else 0.1
    edge = tokens[slot.first if index < slot.first else slot.last - 1]
    return 1 / (1 + 0.3 * max(0, abs(tokens[index].place - edge.place) - 1))


def column_of(slot: Slot) -> list[str]:
    row, token = slot.sentence, slot.sentence.tokens[slot.first]
    if not row.columns:
        return []
    cells = zip(row.cells, row.columns.cells, strict=False)
    return next(([word.key for word in header] for cell, header in cells if token in cell), [])


def _run(ours: list[Token], theirs: list[Token]) -> float:
    run = 0.0
    for mine, other in zip(ours, theirs, strict=False):
        if mine.key != other.key or mine.key == "|":
            break
        run += mine.weight or 0.4
    return run


def occurrences(keys: list[str], sentences: Sequence[Sentence]) -> Iterator[Slot]:
    for sentence in sentences:
        for first in sentence.places.get(keys[0], ()):
            slot = Slot(sentence, first, first + len(keys))
            if slot.keys == keys:
                yield slot


def usurps(claimed: Slot, own: Sequence[Slot], others: Sequence[Slot], *, surely: bool = False) -> bool:
    """Whether the very words that surround another in the evidence surround this one in the claim.

    `surely` asks for more of them, and on both sides.
    """
    fits = [fit(claimed, slot) for slot in own]
    longest = max((found.run for found in fits), default=0)
    for other in others:
        left, right = _runs(claimed, other)
        if left + right <= longest:
            continue
        is_kept = len(list(occurrences(other.keys, [claimed.sentence]))) >= len(
            list(occurrences(other.keys, [other.sentence]))
        )
        if _same_thing(claimed, other):
            continue
        if is_kept and any(_listed_together(home, other) for home in own):
            continue
        if left and right and left + right >= (3 if surely else 2.2 if is_kept else 1.2):
            return True
        if any(_turned(claimed, home, other) for home in own):
            continue
        if not surely and not is_kept and left + right >= longest + 1.4 and _is_left_out(claimed, other):
            return True
    return False


def _same_thing(claimed: Slot, other: Slot) -> bool:
    """Whether one name is the other's initials."""
    short, long = sorted((claimed.tokens, other.tokens), key=len)
    return len(short) == 1 < len(long) and short[0].word == "".join(token.word[0] for token in long)


def _is_left_out(claimed: Slot, other: Slot) -> bool:
    """Whether the other is left out, as opposed to moved or said another way."""
    return not any(token.key in claimed.sentence.places for token in other.tokens if token.weight == 1)


def displaces(claimed: Slot, own: Sequence[Slot], others: Sequence[Slot]) -> bool:
    """Whether, in any order, the claim's words tie this one to what the evidence says of another."""
    if not others:
        return False
    own = sorted(own, key=lambda slot: -fit(claimed, slot).total)[:_MOST_PLACES]
    mine = fit(claimed, own[0]).total if own else 0
    for other in others:
        theirs = fit(claimed, other).total
        if theirs <= mine:
            continue
        twins = list(occurrences(other.keys, [claimed.sentence]))[:_MOST_PLACES]
        if not twins:
            is_turned = any(_turned(claimed, home, other) for home in own)
            if theirs > 1.3 * mine + 0.3 and _is_left_out(claimed, other) and not is_turned:
                return True
        elif claimed.sentence.is_row:
            continue  # Its cells may come in any order.
        elif own and not any(_listed_together(home, other) or _turned(claimed, home, other) for home in own):
            # The claim has both, so they are swapped only if the pair fits better crossed.
            homes = list(occurrences(other.keys, [other.sentence]))[:_MOST_PLACES]
            straight = mine + max(fit(twin, home).total for twin in twins for home in homes)
            crossed = theirs + max(fit(twin, home).total for twin in twins for home in own)
            # Names are often reordered by a true rewording, so with them the very words must agree too.
            is_plain = claimed.tokens[0].figure or all(
                any(sum(_runs(a, b)) >= 0.8 for a, b in pairs)
                for pairs in ([(claimed, other)], [(twin, home) for twin in twins for home in own])
            )
            if crossed > 1.15 * straight + 0.3 and is_plain:
                return True
    return False


def _listed_together(one: Slot, other: Slot) -> bool:
    if one.sentence is not other.sentence or one.tokens[0].figure:
        return False
    between = one.sentence.tokens[min(one.last, other.last) : max(one.first, other.first)]
    return any(token.key in _JOINERS for token in between) and all(
        token.key in _JOINERS or token.name for token in between
    )


def _turned(claimed: Slot, one: Slot, other: Slot) -> bool:
    """Whether just one of the two sentences is in the passive, which rightly turns its names round."""
    if claimed.tokens[0].figure or one.sentence is not other.sentence:
        return False
    return _PASSIVE.isdisjoint(claimed.sentence.places) != _PASSIVE.isdisjoint(other.sentence.places)


def replaced_name(claim: Sentence, sentence: Sentence) -> tuple[Slot, Slot] | None:
    """Other words where the sentence has a name, between the same neighbours.

    This needs the name to be known on one side only, as spelling does not mark Chinese names, nor English
    ones at the start of a sentence.
    """
    for ours, theirs in _gaps(claim, sentence):
        new = [
            t
            for t in ours.tokens
            if t.weight and len(claim.places[t.key]) > len(sentence.places.get(t.key, ()))
        ]
        lost = [
            t
            for t in theirs.tokens
            if t.weight and len(sentence.places[t.key]) > len(claim.places.get(t.key, ()))
        ]
        if (
            not new
            or not lost
            or ours.tokens[0].key in words.PRONOUNS
            or theirs.tokens[0].key in words.PRONOUNS
        ):
            continue
        if words.SAME.get(ours.text, ours.text) == words.SAME.get(theirs.text):
            continue
        if all(is_everyday(token) for token in new) or _is_shortened(new, lost):
            continue
        # A long stretch is a rewording, not another name.
        if max(sum(token.weight for token in side) for side in (ours.tokens, lost)) > 4.5:
            continue
        if all(token.figure for token in new) or all(token.figure for token in lost):
            continue
        if any(token.name for token in lost) and any(token.name or token.weight < 1 for token in new):
            return ours, theirs
        # The tagger misses many names. Two nouns that mean the same mostly share a character.
        if all(len(side) > 1 and any(token.noun for token in side) for side in (new, lost)) and not (
            {token.key for token in ours.tokens if token.weight} & set(theirs.keys)
        ):
            return ours, theirs
        # "The company" may rightly become its name.
        if any(token.name for token in new) and theirs.tokens[0].key not in ("the", "a", "an", "each"):
            return ours, theirs
    return None


def _is_shortened(new: list[Token], lost: list[Token]) -> bool:
    return len(new[0].word) > 5 and lost[0].word.lower().startswith(new[0].word.lower())


def in_wrong_row(claimed: Slot, own: Sequence[Slot], rows: Sequence[Sentence]) -> bool:
    """Whether a figure from a table stands in a clause that names other rows, but not its own."""
    tokens = claimed.sentence.tokens
    ends = [
        at
        for at, token in enumerate(tokens)
        if token.key == EDGE or token.word.lower() in _CLAUSE_ENDS or token.key in _CLAUSE_ENDS
    ]
    first, last = max(at for at in ends if at < claimed.first), min(at for at in ends if at > claimed.first)
    clause = {token.key for token in tokens[first:last]}
    named = [
        row
        for row in rows
        if row.cells and (label := {t.key for t in row.cells[0] if t.weight}) and label <= clause
    ]
    return bool(named) and all(home.sentence in rows and home.sentence not in named for home in own)


def _gaps(claim: Sentence, sentence: Sentence) -> Iterator[tuple[Slot, Slot]]:
    """Short stretches that differ, with the same words before and after."""
    blocks = sorted(shared_runs(claim, sentence))
    blocks = [
        b for b in blocks if b[2] > 1 or claim.tokens[b[0]].key == EDGE or claim.tokens[b[0]].weight == 1
    ]
    if not blocks or blocks[0][0]:
        blocks.insert(0, (0, 0, 1))
    for index, (i, p, size) in enumerate(blocks):
        for j, q, next_size in blocks[index + 1 : index + 4]:
            if 0 < j - i - size <= 14 and 0 < q - p - size <= 14 and size + next_size > 3:
                yield Slot(claim, i + size, j), Slot(sentence, p + size, q)
                break
            if q >= p + size and next_size > 1:
                break


def shared_runs(claim: Sentence, sentence: Sentence) -> list[tuple[int, int, int]]:
    """Runs of the same tokens, longest first and none used twice: place in each, and length."""
    ours, theirs = claim.tokens, sentence.tokens
    runs = []
    for i, token in enumerate(ours):
        for p in sentence.places.get(token.key, ()):
            if (i and p and ours[i - 1].key == theirs[p - 1].key) or (
                token.key == EDGE and bool(i) != bool(p)
            ):
                continue
            size = 1
            while (
                i + size < len(ours) and p + size < len(theirs) and ours[i + size].key == theirs[p + size].key
            ):
                size += 1
            runs.append((i, p, size))
    taken_here: set[int] = set()
    taken_there: set[int] = set()
    kept = []
    for i, p, size in sorted(runs, key=lambda run: (-run[2], abs(run[0] - run[1]))):
        free = [n for n in range(size) if i + n not in taken_here and p + n not in taken_there]
        if free and free[-1] - free[0] == len(free) - 1:
            kept.append((i + free[0], p + free[0], len(free)))
            taken_here.update(i + n for n in free)
            taken_there.update(p + n for n in free)
    return kept
