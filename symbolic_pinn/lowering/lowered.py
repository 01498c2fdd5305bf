"""Expressions made ready for torch: the derivatives to ask a network for, the nonlocal sums, and the formula."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import sympy

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.ir.stencils import Stencil, node
from symbolic_pinn.lowering.collapse import collapse
from symbolic_pinn.lowering.experiments import UnknownColumns
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.networks.channels import ChannelPlan
from symbolic_pinn.networks.field import Pins
from symbolic_pinn.symbolic.expr import atoms, nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context


class Read(NamedTuple):
    """One pass through the network: at the points with `pins` applied, the (field, channel) pairs of `slots`."""

    pins: Pins
    plan: ChannelPlan
    slots: tuple[tuple[int, int], ...]


def idle_pins(model: Context, field: int) -> Pins:
    """A field that lacks a coordinate is read in the middle of it, which makes any network independent of it."""
    idle = [(axis, c) for axis, c in enumerate(model.coordinates) if axis not in model.fields[field].axes]
    return tuple((axis, (c.low + c.high) / 2) for axis, c in idle if math.isfinite(c.low + c.high))


def varies(model: Context, jet: Jet) -> bool:
    """False for a derivative along a coordinate that the field lacks."""
    return all(axis in model.fields[jet.field].axes for axis, order in enumerate(jet.orders) if order)


class Lowered:
    """Expressions at a set of points. Each input of `formula` goes by the name of its symbol.

    `axes` and `normals` are those names for the context, and `jets` for the slots of `reads`, in order.
    `sums` give the nonlocal terms, each after those that it needs. `needs` holds every name that is used.
    """

    def __init__(self, model: Context, exprs: Sequence[sympy.Expr]) -> None:
        if model.unjoined:
            cause = (
                f"a parameter changes the problem's {' and '.join(model.unjoined)} in a way that one loss cannot hold"
            )
            raise UsageError(cause, fix="use the spectral method, or compile for each value with `constants=`")
        self.model, self.exprs = model, tuple(exprs)
        self.axes = [coordinate.symbol.name for coordinate in model.coordinates]
        self.normals = [atoms.normal(axis).name for axis in range(len(self.axes))]
        self.unknowns = UnknownColumns(model)
        self.reads: list[Read] = []
        self.jets: list[str] = []
        groups = _stencils(model, exprs)
        maps = [_map_of(list(group.values())) for group in groups]
        collapsed = iter(self._plan_reads([*exprs, *itertools.chain(*maps)]))
        fixed = {*self.axes, *self.normals, atoms.REGION.name}
        self.formula = Formula(list(itertools.islice(collapsed, len(exprs))), fixed)
        self.sums = [
            LoweredSum(model, group, list(itertools.islice(collapsed, len(one))), fixed)
            for group, one in zip(groups, maps, strict=True)
        ]
        self.needs = {*self.formula.names, *(name for each in self.sums for name in each.outer)}
        self.needs_normals = not self.needs.isdisjoint(self.normals)
        self.needs_regions = atoms.REGION.name in self.needs

    def _plan_reads(self, exprs: list[sympy.Expr]) -> list[sympy.Expr]:
        by_pins: dict[Pins, list[Jet]] = {}
        jets = sorted({jet for expr in exprs for jet in nodes.jets(expr) if not jet.pinned})
        flat = {jet.symbol: sympy.S.Zero for jet in jets if not varies(self.model, jet)}
        for jet in (jet for jet in jets if jet.symbol not in flat):
            by_pins.setdefault(idle_pins(self.model, jet.field), []).append(jet)
        exprs = [expr.xreplace(flat) for expr in exprs]
        for pins, jets in by_pins.items():
            exprs, channels = collapse(exprs, jets)
            plan = ChannelPlan(channels.values())
            self.reads.append(Read(pins, plan, tuple((j.field, plan.index[c]) for j, c in channels.items())))
            self.jets += [jet.symbol.name for jet in channels]
        return exprs


class LoweredSum:
    """Nonlocal terms that read their operands at the same points, as the two integrals of a mean do.

    `positions` gives the `moved` coordinates and then the `carried` values, and `weights` a weight for each term.
    `outer` names their inputs from the point where the terms are wanted, and `nodes` those from the rule.
    `shared` is None where the map depends on that point. Otherwise points that agree along those axes share their
    inner points, and `smooth` says that the text gives the operands no feature along the one such axis.
    """

    def __init__(
        self, model: Context, stencils: dict[sympy.Symbol, Stencil], exprs: list[sympy.Expr], fixed: Collection[str]
    ) -> None:
        first, axes = next(iter(stencils.values())), range(len(model.coordinates))
        self.names = [symbol.name for symbol in stencils]
        self.moved, self.carried = [axis for axis, _ in first.moved], [symbol.name for symbol, _ in first.carried]
        self.inner = Lowered(model, [stencil.operand for stencil in stencils.values()])
        self.rule = first.rule and first.rule.suited_to(self.inner.exprs)
        self.cells = self.rule.cells(model) if self.rule else []
        self.positions, self.weights = Formula(exprs[: -len(stencils)]), Formula(exprs[-len(stencils) :])
        self.nodes = [node(axis).name for axis in axes]
        self.outer = {*self.positions.names, *self.weights.names} - {*self.nodes}
        self.fixed_points, self.fixed_weights = (
            formula.depends_only_on({*fixed, *self.nodes}) for formula in (self.positions, self.weights)
        )
        self.same_weights = self.weights.depends_only_on(self.nodes)
        free = self.positions.depends_only_on(self.nodes)
        self.shared = [axis for axis in axes if axis not in self.moved] if free else None
        self.smooth = self.shared is not None and len(self.shared) == 1 and self._is_smooth(model, self.shared[0])

    def mentions(self, name: str) -> bool:
        return name in self.inner.needs or any(each.mentions(name) for each in self.inner.sums)

    def _is_smooth(self, model: Context, axis: int) -> bool:
        along, loaded = model.coordinates[axis], any(load.axis == axis for load in model.loads)
        return along.time and math.isfinite(along.high - along.low) and not (loaded or self.mentions(along.symbol.name))


def _map_of(stencils: Sequence[Stencil]) -> list[sympy.Expr]:
    """The expressions that a group of stencils reads at the outer point."""
    return [*(expr for _, expr in (*stencils[0].moved, *stencils[0].carried)), *(one.weight for one in stencils)]


def _stencils(model: Context, exprs: Sequence[sympy.Expr]) -> list[dict[sympy.Symbol, Stencil]]:
    """The nonlocal terms outside any operand, grouped by their points. A group follows those that its map needs."""
    groups: dict[tuple[int, Stencil], dict[sympy.Symbol, Stencil]] = {}

    def visit(exprs: Sequence[sympy.Expr]) -> int:
        """How deeply maps are nested in the expressions."""
        used, deepest = {symbol for expr in exprs for symbol in nodes.facts(expr).symbols}, 0
        for term in nonlocal_terms(model, used):
            if term.symbol in used:
                stencil = term.stencil(model)
                depth = visit(_map_of([stencil]))
                points = replace(stencil, operand=sympy.S.One, weight=sympy.S.One)
                groups.setdefault((depth, points), {})[term.symbol] = stencil
                deepest = max(deepest, depth + 1)
        return deepest

    visit(exprs)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]
