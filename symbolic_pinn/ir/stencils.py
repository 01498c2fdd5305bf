"""How a nonlocal term is computed at a point: an operand, a map to other points, and quadrature weights."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import sympy

from symbolic_pinn.errors import UsageError
from symbolic_pinn.geometry import Samples
from symbolic_pinn.geometry.quadrature.rules import SWEPT
from symbolic_pinn.geometry.samples import gauss
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.model import Context, Place

Cell = tuple[tuple[float, ...], tuple[float, ...]]  # the low and the high corner of a box

# By dimension: the Gauss order, the lower order that checks it, and the first cells along each axis.
_GAUSS = {1: (12, 9, 4), 2: (10, 8, 2), 3: (9, 7, 1)}
_SCATTERED = 4096  # the first points of a quasi-Monte Carlo rule


def node(index: int) -> sympy.Symbol:
    """A column of a rule's nodes."""
    return sympy.Symbol(f"@q{index}", real=True)


class CompositeRule(ABC):
    """A composite quadrature rule, which is refined by splitting its cells. Rules are hashable."""

    attainable: ClassVar[float] = 0.0  # the relative error below which refining does not pay

    @abstractmethod
    def cells(self, context: Context) -> list[Cell]:
        """The cells to start from."""

    @abstractmethod
    def nodes(self, context: Context, cell: Cell, finer: int = 0) -> Samples:
        """The rule on a cell. `finer` is -1 for a poorer rule, which shows its error, and 1 for a better one."""

    def suited_to(self, operands: tuple[sympy.Expr, ...]) -> CompositeRule:
        """The rule, told what it is to integrate."""
        return self

    def split(self, cell: Cell) -> list[Cell]:
        """The cell, halved along each axis that is not flat."""
        sides = [[(a, (a + b) / 2), ((a + b) / 2, b)] if a < b else [(a, b)] for a, b in zip(*cell, strict=True)]
        return [(tuple(a for a, _ in part), tuple(b for _, b in part)) for part in itertools.product(*sides)]


def _order(dimension: int, finer: int) -> int:
    order, check, _ = _GAUSS[dimension]
    return order + finer * (order - check)


@dataclass(frozen=True)
class UnitInterval(CompositeRule):
    """Gauss-Legendre for `node(0)` in [0, 1]."""

    def cells(self, context: Context) -> list[Cell]:
        return [((a,), (b,)) for a, b in itertools.pairwise(np.linspace(0, 1, _GAUSS[1][2] + 1).tolist())]

    def nodes(self, context: Context, cell: Cell, finer: int = 0) -> Samples:
        ((low,), (high,)), (nodes, weights) = cell, gauss(_order(1, finer))
        return Samples(low + (high - low) * nodes[:, None], (high - low) * weights)


@dataclass(frozen=True)
class OverPlace(CompositeRule):
    """Gauss-Legendre on cut cells, over a place's extent in space. `node(axis)` is that coordinate.

    It is broken at the jumps, and graded toward the narrow peaks, that the `operands` state.
    """

    place: Place
    operands: tuple[sympy.Expr, ...] = ()

    def suited_to(self, operands: tuple[sympy.Expr, ...]) -> CompositeRule:
        return replace(self, operands=operands)

    def cells(self, context: Context) -> list[Cell]:
        _require_space(context)
        features = FeatureFinder(context, self.operands, self.place)()
        boxes = places.cells(context, self.place, _GAUSS[len(context.space)][2], [features])
        return [(tuple(low.tolist()), tuple(high.tolist())) for low, high in boxes]

    def nodes(self, context: Context, cell: Cell, finer: int = 0) -> Samples:
        order = _order(len(context.space), finer)
        return places.rule_on_cells(context, self.place, order, [np.array(cell)], self.operands)


@dataclass(frozen=True)
class Scattered(CompositeRule):
    """Quasi-Monte Carlo over a place's extent in many dimensions. Its one cell holds the number of points."""

    place: Place
    attainable = 2e-4

    def cells(self, context: Context) -> list[Cell]:
        _require_space(context)
        return [((), (_SCATTERED,))]

    def nodes(self, context: Context, cell: Cell, finer: int = 0) -> Samples:
        pinned = dict(self.place.pinned)
        rest = [(axis, c.low) for axis, c in enumerate(context.coordinates) if c.role != "space" and axis not in pinned]
        place = replace(self.place, pinned=(*self.place.pinned, *rest))
        return places.sample(context, place, int(cell[1][0]), np.random.default_rng(1 + finer))

    def split(self, cell: Cell) -> list[Cell]:
        return [((), (2 * cell[1][0],))]


@dataclass(frozen=True)
class OverVariants(CompositeRule):
    """The rules of all variants of a geometry. A cell's first entry says whose it is, as its nodes' parameters do."""

    rule: CompositeRule

    def cells(self, context: Context) -> list[Cell]:
        own = enumerate(map(self.rule.cells, context.variants))
        return [((index, *low), (index, *high)) for index, cells in own for low, high in cells]

    def nodes(self, context: Context, cell: Cell, finer: int = 0) -> Samples:
        return self.rule.nodes(context.variants[int(cell[0][0])], (cell[0][1:], cell[1][1:]), finer)

    def split(self, cell: Cell) -> list[Cell]:
        return [((cell[0][0], *low), (cell[0][0], *high)) for low, high in self.rule.split((cell[0][1:], cell[1][1:]))]


def over(context: Context, place: Place) -> CompositeRule:
    """The rule for an integral over a place."""
    rule = OverPlace(place) if len(context.space) <= SWEPT else Scattered(place)
    return OverVariants(rule) if context.variants else rule


def _require_space(context: Context) -> None:
    if not np.isfinite(context.high - context.low)[context.space].all():
        raise UsageError("an integral needs a domain", fix="give each coordinate a range, as in x in [0, 1]")


@dataclass(frozen=True)
class Stencil:
    """At a point p: the sum, over the nodes of `rule`, of their weights times `weight` times `operand` at other points.

    Those points are p with each (axis, position) of `moved` replaced. `carried` gives values to further symbols of
    the operand. The positions, those values and `weight` are expressions of `node(i)` and of anything at p. Without a
    rule there is one node, of weight 1.
    """

    operand: sympy.Expr
    moved: tuple[tuple[int, sympy.Expr], ...]
    weight: sympy.Expr = sympy.S.One
    rule: CompositeRule | None = None
    carried: tuple[tuple[sympy.Symbol, sympy.Expr], ...] = ()
