"""Counts conditions along one axis: on each line across the domain, every constant of integration needs its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic import places, printing
from symbolic_pinn.symbolic.checks.boundary_conditions import transported
from symbolic_pinn.symbolic.checks.classification import Operator
from symbolic_pinn.symbolic.checks.missing import Given, MissingCondition, location, missing
from symbolic_pinn.symbolic.expr.atoms import jets_in
from symbolic_pinn.symbolic.model import Place
from symbolic_pinn.symbolic.probing import Probe
from symbolic_pinn.symbolic.structure import match


class Entry(NamedTuple):
    """A condition at one end (0 or 1) or elsewhere along the axis (None), and the lines on which it holds."""

    given: Given
    side: int | None
    lines: np.ndarray


class Slot(NamedTuple):
    """A constant of integration, and the end at which it must be fixed, if that matters."""

    operator: Operator
    side: int | None
    optional: bool = False


class Count(NamedTuple):
    """`used` counts the single-number conditions taken up. `borrowed` says whether a driven field's was among them."""

    gaps: list[MissingCondition]
    used: int
    surplus: bool
    borrowed: bool


@dataclass(frozen=True)
class _Lazy:
    """Indices that are listed afresh, and only as far as they are read."""

    listing: Callable[[], Iterator[int]]

    def __iter__(self) -> Iterator[int]:
        return self.listing()


class AxisCount:
    """Matches the conditions along one axis with the constants of integration of the operators."""

    def __init__(self, probe: Probe, axis: int, operators: Sequence[Operator], givens: Sequence[Given]) -> None:
        self.model, self.axis, self.operators = probe.model, axis, operators
        self.ends = (probe.low[axis], probe.high[axis])
        narrowed = any(_narrowed(given.term.place) for given in givens) and len(probe.low) > 1
        self.lines = probe.thorough(Place()).points if narrowed else probe.sites(Place()).points[:1]
        self.entries = [entry for given in givens for entry in self._entries(given)]
        self.absorbed = 0

    def count(self) -> Count:
        slots = [slot for operator in self.operators for slot in self._slots(operator)]
        masks = np.array([entry.lines for entry in self.entries]).reshape(-1, len(self.lines))
        patterns = {column.tobytes(): line for line, column in enumerate(masks.T)}
        counts = [self._on_line(slots, line) for line in patterns.values()]
        worst = max(counts, key=lambda count: len(count.gaps))
        return worst._replace(used=worst.used + self.absorbed, surplus=any(count.surplus for count in counts))

    def _entries(self, given: Given) -> list[Entry]:
        if self.axis in given.positions:
            sides = {self._side(value) for value in given.positions[self.axis]}
            options = [sides.pop() if len(sides) == 1 else None]
        else:
            options = [0, 1] if given.term.place.boundary and self.axis != self.model.time else []
        return [Entry(given, side, self._holds(given.term.place, side)) for side in options]

    def _side(self, value: float) -> int | None:
        near = [abs(value - end) <= ROUND_OFF * (self.ends[1] - self.ends[0]) for end in self.ends]
        return near.index(True) if any(near) else None

    def _holds(self, place: Place, side: int | None) -> np.ndarray:
        if not _narrowed(place) and not (place.boundary and self.model.system != "cartesian"):
            return np.ones(len(self.lines), bool)
        points = self.lines.copy()
        for axis, value in ([] if side is None else [(self.axis, self.ends[side])]) + list(place.pinned):
            points[:, axis] = value
        return places.selects(self.model, place, points)

    def _serves(self, entry: Entry, operator: Operator) -> bool:
        """Whether the condition ranges over all of the block's other axes, and reads a field that the block drives."""
        given, across = entry.given, operator.axes - {self.axis}
        edge = given.term.place.boundary and self.axis == self.model.time and across
        return not given.fields.isdisjoint(operator.block.reach) and not across & given.positions.keys() and not edge

    def _slots(self, operator: Operator) -> list[Slot]:
        degree = operator.degree(self.axis)
        if not degree:
            return []
        spatial = operator.partial and self.axis != self.model.time
        if spatial and self.axis in transported(operator):
            return [Slot(operator, None, optional=True)] * 2
        if spatial and operator.field_orders[:, self.axis].max() == 1 and operator.varies(self.axis):
            # How many characteristics enter is known only with the solution.
            return [Slot(operator, None, optional=operator.scalar or index > 0) for index in range(2 * degree)]
        sides: list[int | None] = [None] * degree
        if spatial and self._two_sided(operator):
            sides[: degree // 2 * 2] = [0, 1] * (degree // 2)
        slots = [Slot(operator, side) for side in sides]
        for side in self._degenerate_ends(operator):
            slots = self._credited(slots, operator, side, degree)
        if self.axis == self.model.time and operator.partial:  # a constraint ties initial values, yet all are given
            slots += [Slot(operator, None, optional=True)] * (operator.field_orders[:, self.axis].sum() - degree)
        return slots

    def _two_sided(self, operator: Operator) -> bool:
        if operator.field_orders[:, self.axis].max() < 2:
            return False
        return self.model.time in operator.axes or operator.hyperbolic(self.axis) is False

    def _degenerate_ends(self, operator: Operator) -> list[int]:
        points, inward = np.repeat(self.lines[:1], 2, axis=0), np.zeros((2, self.lines.shape[1]))
        points[:, self.axis], inward[:, self.axis] = self.ends, (1, -1)
        return np.flatnonzero(operator.degenerate(self.axis, points, inward)).tolist()

    def _credited(self, slots: list[Slot], operator: Operator, side: int, degree: int) -> list[Slot]:
        """Boundedness fixes half of the constants. A condition such as u_r = 0 there only says so again."""
        if operator.field_orders[:, self.axis].max() == 1:
            return [slot._replace(optional=True) for slot in slots]
        restated = [
            entry
            for entry in self.entries
            if entry.side == side and self._serves(entry, operator) and _homogeneous(entry.given)
        ][: degree // 2]
        self.absorbed += sum(entry.given.dimension == 0 for entry in restated)
        self.entries = [entry for entry in self.entries if not any(entry is other for other in restated)]
        return sorted(slots, key=lambda slot: (slot.side != side, slot.side is not None))[degree // 2 :]

    def _on_line(self, slots: Sequence[Slot], line: int) -> Count:
        entries = [entry for entry in self.entries if entry.lines[line]]

        reading: dict[int, list[int]] = {}
        for index, entry in enumerate(entries):
            for field in entry.given.fields:
                reading.setdefault(field, []).append(index)

        @cache
        def own(operator: Operator) -> list[int]:
            indices = {index for field in operator.block.fields for index in reading.get(field, ())}
            return [index for index in sorted(indices) if self._serves(entries[index], operator)]

        def options(slot: Slot) -> Iterator[int]:
            """The conditions on the block's own fields come first."""
            driven = (index for index, entry in enumerate(entries) if self._serves(entry, slot.operator))
            both = chain(own(slot.operator), driven)
            return (index for index in both if slot.side is None or entries[index].side in (None, slot.side))

        # Driven blocks go first, so that they keep their own conditions and the blame falls on the right field.
        ranked = sorted(slots, key=lambda slot: (slot.optional, len(slot.operator.block.reach)))
        owner = match([_Lazy(partial(options, slot)) for slot in ranked])
        met = set(owner.values())
        unmet = [slot for row, slot in enumerate(ranked) if row not in met and not slot.optional]
        left = [entry for index, entry in enumerate(entries) if index not in owner]
        return Count(
            list(dict.fromkeys(self._gap(slot, entries, line) for slot in unmet)),
            sum(entries[index].given.dimension == 0 for index in owner),
            any(e.given.dimension > 0 and e.given.positions.keys() <= {self.axis} for e in left),
            any(entries[i].given.fields.isdisjoint(ranked[row].operator.columns) for i, row in owner.items()),
        )

    def _gap(self, slot: Slot, entries: Sequence[Entry], line: int) -> MissingCondition:
        operator, model, axis = slot.operator, self.model, self.axis
        own = [e for e in entries if self._serves(e, operator) and e.given.fields & set(operator.block.fields)]
        present = [[entry.given for entry in own if entry.side == side] for side in (0, 1)]
        if slot.side is not None:
            side = slot.side
        elif axis == model.time:
            side = int(bool(present[1]) and not present[0])
        else:
            closed = self._degenerate_ends(operator)
            side = min((0, 1), key=lambda end: (end in closed, len(present[end])))
        where = f"at {model.coordinates[axis].name} = {printing.position(model, axis, self.ends[side])}"
        if any(e.side == side and e.lines.any() and not e.lines[line] for e in self.entries):
            where += f", near {location(model, self.lines[line], sorted(operator.axes - {axis}))}"
        gap, end = missing(operator, axis, where, present[side]), model.coordinates[axis].ends[side]
        if end is not None and jets_in(end):
            cause = f"nothing determines the moving end {printing.text(model, end)}: a condition is missing {where}"
            return replace(gap, cause=cause, fix="an end that moves takes one condition more than a fixed one")
        return gap


def _narrowed(place: Place) -> bool:
    return place.where != sympy.true or place.on is not None or bool(place.without)


def _homogeneous(given: Given) -> bool:
    factors = sympy.Mul.make_args(given.term.residual)
    return len(given.jets) == 1 and given.jets[0].symbol in factors
