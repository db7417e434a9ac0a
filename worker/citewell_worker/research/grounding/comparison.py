"""One claim beside its evidence: what is missing from it, and what is in the wrong place."""

import re
from collections.abc import Sequence
from functools import cached_property

from citewell_worker.research.grounding import amounts, names, slots, wording, words
from citewell_worker.research.grounding.figures import Figure
from citewell_worker.research.grounding.reading import Reading, Sentence, Token, plain, read, read_claim
from citewell_worker.research.grounding.slots import Slot
from citewell_worker.research.grounding.working import Working

_MAX_HOMES, _MAX_PAIRS, _MAX_RECKONED = 300, 2000, 6
_KNOWN_LANGUAGES = ("en", "zh")
_LAST_YEAR = re.compile(
    r"(?:last|previous|prior) year|year (?:earlier|before|ago)|year.o\w+.year|去年|上一?年|同比", re.I
)
_NEXT_YEAR = re.compile(r"(?:next|following) year|明年|次年|翌年|隔年|第二年", re.I)
_FREE = re.compile(r"\b(?:free|no|none)\b|免费|没有", re.IGNORECASE)
_NOUNS = {"date": "date", "period": "date", "time": "time", "version": "version", "number": "number"}


class Comparison:
    def __init__(self, claim: str, evidence: Sequence[str], context: str = "", header: str = "") -> None:
        self.header = plain(header)
        self.claim = read_claim(claim)
        self.readings = [read(text) for text in evidence]
        self.context = read(context)
        self.language = Reading(claim, [self.claim]).language
        self.sentences = [sentence for reading in self.readings for sentence in reading.sentences]
        self.foreign = [reading.language != self.language for reading in self.readings]
        self.given = [slot for sentence in self.sentences for slot in _figure_slots(sentence)]
        self.scales = {scale for reading in self.readings for scale in reading.scales}
        # Each figure of the claim, with the figures of the evidence that state it.
        self.figures = {
            slot: [given for given in self.given if amounts.states(given.figure, slot.figure, self.scales)]
            for slot in _figure_slots(self.claim)
        }
        for slot, sources in self.figures.items():
            keys = [source.keys[0] for source in sources]
            if keys and slot.keys[0] not in keys:
                # From here on, a figure in another format is the same word.
                likeliest = max(sources[:8], key=lambda source: slots.fit(slot, source).total)
                self.claim.rekey(slot.first, likeliest.keys[0])

    @cached_property
    def carriers(self) -> list[Sentence]:
        return wording.carriers(self.claim, self.readings)

    @cached_property
    def headers(self) -> list[Sentence]:
        columns = [sentence.columns for sentence in self.carriers if sentence.columns]
        return [sentence for sentence in self.sentences if sentence.is_header] + columns

    @cached_property
    def absent_names(self) -> dict[Slot, list[Token]]:
        """Names with tokens that the evidence lacks."""
        found = {
            Slot(self.claim, *span): names.missing(self.claim, *span, self.readings)
            for span in self.claim.names
        }
        found = {slot: [t for t in tokens if not names.is_everyday(t)] for slot, tokens in found.items()}
        return {slot: tokens for slot, tokens in found.items() if tokens}

    @cached_property
    def new_names(self) -> dict[Slot, list[Token]]:
        """Those that the user's question lacks too."""
        both = [*self.readings, self.context]
        return {
            slot: new
            for slot, absent in self.absent_names.items()
            if (new := [t for t in names.missing(self.claim, slot.first, slot.last, both) if t in absent])
        }

    @cached_property
    def _is_tangled(self) -> bool:
        """Whether both sides repeat themselves so much that trying each place would take too long."""
        facts = [token.key for token in self.claim.tokens if token.name or token.figure]
        homes = sum(len(sentence.places.get(key, ())) for key in facts for sentence in self.sentences)
        pairs = sum(len(s.places.get(token.key, ())) for token in self.claim.tokens for s in self.carriers)
        return homes > _MAX_HOMES or pairs > _MAX_PAIRS

    @cached_property
    def _working(self) -> Working:
        return Working(self.claim, self.header, self.readings, self.carriers, self.given, self.figures)

    @cached_property
    def _absent_figures(self) -> list[Slot]:
        return [slot for slot in self.figures if not self._is_accounted_for(slot)]

    def _is_accounted_for(self, slot: Slot) -> bool:
        figure, sources = slot.figure, self.figures[slot]
        if sources and figure.kind == "date":
            return not figure.dates[0][0] or self._has_year(figure.dates[0][0])
        return (
            bool(sources)
            or self._is_implied(slot)
            or self._working.is_signalled(slot)
            or (figure.loose and not self._miscounts(slot))
        )

    @cached_property
    def reckoned(self) -> list[Slot]:
        """Figures that the evidence lacks but that may be worked out from it, which a judge must confirm."""
        absent = self._absent_figures
        worked = [slot for slot, sources in self.figures.items() if not sources and slot not in absent]
        found: list[Slot] = []
        # One result may feed another, on either side of it.
        for slot in [*absent, *absent[-2::-1]] if len(absent) <= _MAX_RECKONED else []:
            if slot in found or self._restates(slot):
                continue
            if self._working.is_possible(slot, worked + found):
                found.append(slot)
        return found

    def _restates(self, slot: Slot) -> bool:
        """Whether the evidence has another figure between the very same words."""
        others = [given for given in self.given if given.keys[0] not in self.claim.places]
        return self._is_tangled or (not self.claim.is_row and slots.usurps(slot, [], others, surely=True))

    def figure_problem(self) -> str | None:
        for slot in self._absent_figures:
            if slot not in self.reckoned:
                noun = "date" if slot.figure.is_year else _NOUNS[slot.figure.kind]
                return f"the {noun} {slot.text} is not in the cited text"
        return None

    def name_problem(self) -> str | None:
        if identifier := names.altered_identifier(self.claim, [*self.readings, self.context]):
            return f"the name {identifier} is not in the cited text"
        # Other languages capitalise other words, and any name may be a translation.
        if self.language not in _KNOWN_LANGUAGES or (any(self.foreign) and self.language != "zh"):
            return None
        for slot, new in self.new_names.items():
            telling = [t for t in slot.tokens if t.key not in words.ORDINARY and not names.is_everyday(t)]
            telling = [token for token in telling if not names.is_measure(token)]
            if not telling or any(token not in new for token in telling):
                continue
            if new[0].weight < 1:
                is_wrong = len(new) > 2 and not any(self.foreign) and self.takes_a_names_place(slot)
            elif new[0].word.removesuffix("s").isupper():
                # Writers abbreviate from their own knowledge, as in "LFP" for lithium iron phosphate.
                is_wrong = self.takes_a_names_place(slot)
            else:
                is_wrong = any(token.sure for token in slot.tokens)
            if is_wrong:
                return f"the name {slot.text} is not in the cited text"
        return None

    def takes_a_names_place(self, slot: Slot) -> bool:
        if self._is_tangled:
            return False
        others = [Slot(sentence, *span) for sentence in self.carriers for span in sentence.names]
        return slots.usurps(slot, [], [other for other in others if not set(other.keys) & set(slot.keys)])

    def _miscounts(self, slot: Slot) -> bool:
        """Whether the evidence counts the same thing, in the same words, differently."""
        return (
            slot.figure.value != 1
            and not self._is_tangled
            and any(
                (fit := slots.fit(slot, given)).right >= 1 and fit.left and fit.run >= 2.4
                for given in self.given
                if given.figure.kind == "number"
            )
        )

    def _has_year(self, year: float) -> bool:
        years = {year for given in self.given for year in amounts.years(given.figure)}
        text = " ".join(reading.plain for reading in self.readings)
        return (
            year in years
            or (year + 1 in years and bool(_LAST_YEAR.search(text)))
            or (year - 1 in years and bool(_NEXT_YEAR.search(text)))
            or ("民国" in text and (year - 1911 in years or f"民国{year - 1911:.0f}年" in text))
        )

    def _is_implied(self, slot: Slot) -> bool:
        figure = slot.figure
        if figure.is_year and self._has_year(figure.value):
            return True
        # A name from the question, such as "Llama 3", brings its number with it.
        if figure.is_label:
            pair = [token.key for token in self.claim.tokens[slot.first - 1 : slot.last]]
            if any(slots.occurrences(pair, self.context.sentences)):
                return True
        if figure.kind == "number" and not figure.value and any(_FREE.search(r.plain) for r in self.readings):
            return True
        # "Per 1M tokens" and "每1小时" give a unit, not a fact.
        if all(
            language in _KNOWN_LANGUAGES for language in (self.language, *(r.language for r in self.readings))
        ):
            return (
                bool(re.search(r"(?:per |/ ?|每)$", self.claim.text[: figure.start]))
                and figure.value / figure.scale == 1
            )
        # Of other languages we read only the digits, whose separators and scales differ.
        digits = re.sub(r"\D", "", slot.text).strip("0")
        text = re.sub(r"(?<=\d)[., ](?=\d)", "", " ".join(reading.plain for reading in self.readings))
        if figure.kind == "date":
            return all(str(part) in text for part in figure.dates[0][::2] if part)
        return digits in text

    def holds_strictly(self) -> bool:
        """The rule that decides where no judge can be trusted."""
        new = [token for tokens in self.new_names.values() for token in tokens]
        if not self.carriers or self._is_tangled or self.reckoned or any(token.sure for token in new):
            return False
        excused = {token for span in self.claim.names for token in Slot(self.claim, *span).tokens}
        excused -= {token for tokens in self.new_names.values() for token in tokens}
        excused |= {slot.tokens[0] for slot in self.figures}
        return (
            wording.is_covered(self.claim, self.carriers + self.headers, excused)
            and all(self._figure_in_place(slot) for slot in self.figures)
            and all(self._name_in_place(Slot(self.claim, *span)) for span in self.claim.names)
            and (self.claim.is_row or not slots.replaced_name(self.claim, self.carriers[0]))
            and not wording.disagrees(self.claim, self.carriers)
            and not self._moved_cells()
        )

    def misplaced(self) -> list[Slot]:
        """Figures and names that the evidence has, but says of something else."""
        if not self.carriers or self._is_tangled:
            return []
        named = [Slot(self.claim, *span) for span in self.claim.names]
        return [
            *(slot for slot, sources in self.figures.items() if sources and not self._figure_in_place(slot)),
            *(slot for slot in named if slot not in self.absent_names and not self._name_in_place(slot)),
            *self._moved_cells(),
        ]

    def _figure_in_place(self, slot: Slot) -> bool:
        figure, sources = slot.figure, self.figures[slot]
        others = [given for given in self.given if given not in sources and given.sentence in self.carriers]
        alike = [other for other in others if _alike(figure, other.figure)]
        own = [source for source in sources if source.sentence in self.carriers + self.headers]
        if figure.kind == "date" and not figure.dates[0][2] and own and all(_has_day(s) for s in own):
            # What stands in the day's place is no day.
            beside = self.claim.tokens[slot.first - 1].figure, self.claim.tokens[slot.last].figure
            if any(other and not other.is_year and not other.unit for other in beside):
                return False
        derived = not own and self._working.is_signalled(slot)
        is_page_date = _is_when(figure) and all(source.sentence.is_header for source in own)
        if slots.usurps(slot, own, others, surely=derived or is_page_date or self.claim.is_row):
            return False
        if is_page_date and slots.usurps(slot, own, [a for a in alike if a.keys[0] not in self.claim.places]):
            return False
        if own:
            opposed = all(_opposed(figure, source.figure) for source in own)
            rows = [sentence for sentence in self.sentences if sentence.is_row and not sentence.is_header]
            return not (opposed or slots.in_wrong_row(slot, own, rows) or slots.displaces(slot, own, alike))
        if _is_when(figure):
            # A date is often given once for a whole passage.
            return all(other.keys[0] in self.claim.places for other in alike)
        if figure.is_label and sources:
            return not slots.displaces(slot, sources, alike)
        return (
            derived or self._is_implied(slot) or (figure.loose and figure.value <= (1 if figure.unit else 2))
        )

    def _name_in_place(self, slot: Slot) -> bool:
        keys = slot.keys
        own = list(slots.occurrences(keys, self.sentences))
        others = [Slot(sentence, *span) for sentence in self.carriers for span in sentence.names]
        if not own and slot not in self.absent_names:
            # A name in another form or order stands where its parts do.
            own = [other for other in others if set(keys) <= set(other.keys) or set(other.keys) <= set(keys)]
            if not own and not any(
                token.key in reading.keys for token in slot.tokens for reading in self.readings
            ):
                return True
        if not own and not any(token.sure for token in slot.tokens):
            return True
        others = [
            other
            for other in others
            if not any(
                o.sentence is other.sentence and o.first < other.last and other.first < o.last for o in own
            )
            and not set(other.keys) <= set(keys)
        ]
        if slots.usurps(slot, own, others):
            return False
        # A page's subject, or a row's, rightly stands anywhere in a claim about it.
        is_subject = any(home.sentence.is_header or home.sentence.is_row for home in own)
        if is_subject:
            others = [
                other
                for other in others
                if any(slots.occurrences(other.keys, [self.claim])) and not other.sentence.is_row
            ]
        return not slots.displaces(slot, own, others)

    def _moved_cells(self) -> list[Slot]:
        """Where a row has the same cells as the evidence's, those under other columns."""
        row = self.carriers[0]
        if not (self.claim.is_row and row.is_row):
            return []
        ours, theirs = ([[token.key for token in cell] for cell in s.cells] for s in (self.claim, row))
        if sorted(ours) != sorted(theirs):
            return []
        at = self.claim.tokens.index
        return [
            Slot(self.claim, at(cell[0]), at(cell[-1]) + 1)
            for cell, mine, other in zip(self.claim.cells, ours, theirs, strict=True)
            if cell and mine != other
        ]


def _figure_slots(sentence: Sentence) -> list[Slot]:
    return [Slot(sentence, at, at + 1) for at, token in enumerate(sentence.tokens) if token.figure]


def _has_day(slot: Slot) -> bool:
    return any(day for _, _, day in slot.figure.dates)


def _is_when(figure: Figure) -> bool:
    return figure.is_year or figure.kind in ("date", "period")


def _alike(one: Figure, other: Figure) -> bool:
    """Whether both measure the same kind of thing."""

    def kind(figure: Figure) -> tuple[object, ...]:
        if _is_when(figure):
            return ("date",)
        return figure.kind, figure.unit, figure.is_label, figure.loose and not figure.unit

    return kind(one) == kind(other)


def _opposed(claimed: Figure, given: Figure) -> bool:
    return {claimed.bound, given.bound} == {"<", ">"} or (claimed.negative and not given.negative)
