"""Expressions made ready for torch: which derivatives to ask a network for, and the formula over them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import sympy

from symbolic_pinn.lowering.collapse import collapse
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.networks.channels import ChannelPlan
from symbolic_pinn.networks.field import Pins
from symbolic_pinn.symbolic.expr import atoms, nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context, Place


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
    """`sources` says where each input of the formula comes from, as (kind, index).

    The kinds are "axis", "normal", "region", "unknown", "jet" (counting through the reads' slots) and "integral".
    """

    def __init__(self, model: Context, exprs: Sequence[sympy.Expr]) -> None:
        self.model, self.exprs = model, tuple(exprs)
        self.reads: list[Read] = []
        known = {c.symbol: ("axis", axis) for axis, c in enumerate(model.coordinates)}
        known |= {atoms.normal(axis): ("normal", axis) for axis in range(len(model.coordinates))}
        known[atoms.REGION] = ("region", 0)
        fixed = set(known)
        collapsed, jets = self._plan_reads()
        known |= {jet.symbol: ("jet", position) for position, jet in enumerate(jets)}
        known |= {unknown.symbol: ("unknown", index) for index, unknown in enumerate(model.unknowns)}
        self.formula = Formula(collapsed, fixed)
        used = [index for index in range(len(model.integrals)) if atoms.integral(index) in self.formula.inputs]
        known |= {atoms.integral(index): ("integral", position) for position, index in enumerate(used)}
        self.sources = [known[symbol] for symbol in self.formula.inputs]
        self.integrals: list[tuple[Lowered, Place]] = [
            (Lowered(model, [model.integrals[index].integrand]), model.integrals[index].place) for index in used
        ]

    def _plan_reads(self) -> tuple[list[sympy.Expr], list[Jet]]:
        by_pins: dict[Pins, list[Jet]] = {}
        jets = sorted({jet for expr in self.exprs for jet in nodes.jets(expr)})
        flat = {jet.symbol: sympy.S.Zero for jet in jets if not varies(self.model, jet)}
        for jet in (jet for jet in jets if jet.symbol not in flat):
            pins = dict(jet.pinned) | dict(idle_pins(self.model, jet.field))
            by_pins.setdefault(tuple(sorted(pins.items())), []).append(jet)
        exprs, order = [expr.xreplace(flat) for expr in self.exprs], list[Jet]()
        for places, jets in by_pins.items():
            exprs, channels = collapse(exprs, jets)
            plan = ChannelPlan(channels.values())
            self.reads.append(Read(places, plan, tuple((j.field, plan.index[c]) for j, c in channels.items())))
            order += channels
        return exprs, order
