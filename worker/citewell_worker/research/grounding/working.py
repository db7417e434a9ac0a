"""Which of the evidence's figures a claim's own arithmetic may draw on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from citewell_worker.research.grounding import amounts, reckoning, slots, wording
from citewell_worker.research.grounding.figures import Figure
from citewell_worker.research.grounding.reading import Reading, Sentence
from citewell_worker.research.grounding.slots import Slot


@dataclass
class Working:
    claim: Sentence
    header: str
    readings: Sequence[Reading]
    carriers: Sequence[Sentence]
    given: Sequence[Slot]
    sources: Mapping[Slot, Sequence[Slot]]
    """Each figure of the claim, with those of the evidence that state it."""

    def is_signalled(self, slot: Slot) -> bool:
        """Whether it follows by a calculation that the claim's words, or its columns' names, announce."""
        given = self._likeliest if len(self.given) > amounts.MAX_OPERANDS else self.given
        figures = [g.figure for g in given]
        if not self.claim.is_row:
            return any(any(amounts.derivations(f, self.claim.text, figures)) for f in self._forms(slot))
        # A row works on its own figures or down a column, never with one row's price and another's size.
        columns = {id(g.figure): (g.figure.unit, *slots.column_of(g)) for g in given}
        text, own = f"{self.claim.text} {self._column_name(slot)}", [g.figure for g in self._own]
        return any(
            any(amounts.derivations(form, text, own))
            or any(
                len({columns[id(term)] for term in terms}) == 1
                for terms in amounts.derivations(form, text, figures)
            )
            for form in self._forms(slot)
        )

    def is_possible(self, slot: Slot, worked: Sequence[Slot]) -> bool:
        """Whether it follows by any plain calculation. `worked` is the claim's figures that do."""
        if not amounts.is_operand(slot.figure):
            return False
        own = [g.figure for g in (*self._own, *worked) if g != slot]
        groups = [own]
        if not self.claim.is_row:
            groups.append(own + [g.figure for g in self._likeliest if g.sentence in self.carriers])
            groups.append(own + [g.figure for g in self._likeliest])
        return reckoning.counts(slot.figure, self.readings) or any(
            reckoning.follows(form, f"{self.claim.text} {self._column_name(slot)}", groups)
            or (self.claim.is_row and reckoning.compares(form, self._column_pairs))
            for form in self._forms(slot)
        )

    def _forms(self, slot: Slot) -> list[Figure]:
        """The figure, and the same in the scales that the evidence's tables name."""
        figure, scales = slot.figure, {scale for reading in self.readings for scale in reading.scales}
        return [replace(figure, value=figure.value / by, step=figure.step / by) for by in (1, *scales)]

    def _column_name(self, slot: Slot) -> str:
        names, cells = self.header.split(" | "), self.claim.cells
        if len(names) != len(cells):
            return self.header
        return next((name for name, cell in zip(names, cells, strict=True) if slot.tokens[0] in cell), "")

    @cached_property
    def _likeliest(self) -> list[Slot]:
        """Those that the claim's words point to come first."""
        sentences = {given.sentence for given in self.given}
        overlap = {sentence: wording.overlap(self.claim.tokens, sentence) for sentence in sentences}
        return sorted(self.given, key=lambda given: -overlap[given.sentence])

    @cached_property
    def _own(self) -> list[Slot]:
        """The figures that the claim repeats and, for a row, the rest of the row that it is drawn from."""
        own = [
            next((source for source in sources if source.sentence in self.carriers), sources[0])
            for sources in self.sources.values()
            if sources
        ]
        if self.claim.is_row and self.carriers:
            home = self.carriers[0]
            if home.is_row or sum(amounts.is_operand(slot.figure) for slot in own) < 2:
                own += [given for given in self.given if given.sentence is home and given not in own]
        return own

    @cached_property
    def _column_pairs(self) -> list[tuple[Figure, Figure]]:
        return [
            (mine.figure, other.figure)
            for mine in self._own
            for other in self._likeliest[: amounts.MAX_OPERANDS]
            if other != mine
            and amounts.is_operand(mine.figure)
            and amounts.is_operand(other.figure)
            and (mine.figure.unit, slots.column_of(mine)) == (other.figure.unit, slots.column_of(other))
        ]
