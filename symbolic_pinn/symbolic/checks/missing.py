"""Conditions as the analysis counts them, and the wording of those that are missing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symbolic_pinn.errors import Span
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.checks.classification import Operator
from symbolic_pinn.symbolic.expr.atoms import Jet, integral, jets_in
from symbolic_pinn.symbolic.model import Context, LineIntegral, Term
from symbolic_pinn.symbolic.structure import all_jets


@dataclass(frozen=True)
class MissingCondition:
    """Something that the conditions leave open. Readings of any of `reach` may stand in for it.

    One that is not `certain` is a common way to state a problem whose fields of interest still come out right.
    """

    cause: str
    fix: str
    span: Span | None
    reach: frozenset[int]
    certain: bool = True


@dataclass(frozen=True, eq=False)
class Given:
    """A condition. `positions` has the values at which it reads each axis that it does not range over.

    They are empty for an axis that it integrates over.
    """

    term: Term
    jets: tuple[Jet, ...]
    fields: frozenset[int]
    positions: dict[int, set[float]]
    free: frozenset[int]

    @classmethod
    def of(cls, model: Context, term: Term) -> "Given":
        jets, direct = all_jets(model, term.residual), jets_in(term.residual)
        positions = {axis: {value} for axis, value in term.place.pinned}
        for entry in (
            entry for i, entry in enumerate(model.integrals) if not direct and term.residual.has(integral(i))
        ):
            positions |= {axis: set() for axis in ([entry.axis] if isinstance(entry, LineIntegral) else model.space)}
        for axis in {axis for jet in direct for axis, _ in jet.pinned}:
            read = [dict(term.place.pinned + jet.pinned).get(axis) for jet in direct]
            if None not in read:
                positions[axis] = {value for value in read if value is not None}
        axes = {axis for jet in jets for axis in model.fields[jet.field].axes}
        return cls(term, tuple(jets), frozenset(jet.field for jet in jets), positions, frozenset(axes - set(positions)))

    @property
    def dimension(self) -> int:
        """Of the set on which it holds: 0 for a single number."""
        return max(0, len(self.free) - self.term.place.boundary)


def location(model: Context, point: np.ndarray, axes: Sequence[int]) -> str:
    """Some coordinates of a point, as text."""
    return ", ".join(f"{model.coordinates[axis].name} = {printing.position(model, axis, point[axis])}" for axis in axes)


def missing(operator: Operator, axis: int, where: str, present: Sequence[Given], flat: bool = True) -> MissingCondition:
    """The gap at one side of an axis, naming the lowest derivative that the conditions there leave out."""
    model, fields = operator.model, operator.block.fields
    tops = [max(jet.orders[axis] for jet in given.jets) for given in present]
    taken = [(j.field, top) for g, top in zip(present, tops, strict=True) for j in g.jets if j.orders[axis] == top]
    orders = dict(zip(fields, operator.field_orders[:, axis].tolist(), strict=True))
    index = min((f for f in fields if orders[f]), key=lambda f: (sum(f == g for g, _ in taken) / orders[f], -orders[f]))
    open_orders = [k for k in range(orders[index]) if (index, k) not in taken] or [0]
    zero = [0] * len(model.coordinates)
    names = [
        printing.text(model, Jet(index, (*zero[:axis], k, *zero[axis + 1 :])).symbol)
        for k in open_orders[: 1 if axis == model.time else None]
    ]
    if not flat:  # across a curved boundary, the derivative is the outward one
        name = model.fields[index].name
        names = [(name, f"dn({name})")[k] for k in open_orders if k < 2] or [f"a higher derivative of {name}"]
    kind = "an initial" if axis == model.time else "a boundary"
    return MissingCondition(
        f"{kind} condition is missing: nothing gives {' or '.join(names)} {where}",
        f"add a condition on {names[0]} there, or give data that stand in for it",
        operator.block.equations[fields.index(index)].span,
        operator.block.reach,
        certain=not any(given.fields & operator.multipliers for given in present),  # an outlet with its pressure alone
    )
