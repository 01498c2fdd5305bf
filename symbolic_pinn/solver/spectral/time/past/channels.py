"""A form's delays and memories as channels: linear operators in time, each applied to the whole state.

A remembered derivative of a field becomes a jet with `past` set, whose values are one more row of the stepper's jets.
So a system needs to know nothing of the past, in any number of dimensions. An operand that is not linear in the fields
becomes a further field.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.solver.spectral.time.past.early import early_integral
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import choose, compare, rounded, substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET, Jet, jet_of, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import facts, find
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.memory import history_of, past_terms, reads_the_past
from symbolic_pinn.symbolic.model import Field, FractionalDerivative, LineIntegral, Shifted
from symbolic_pinn.symbolic.structure import all_jets

_MOST_PRODUCTS = 64  # into which an integrand is multiplied out


@dataclass(frozen=True)
class Channel:
    """The state's time derivative of `order` at the time `high`, or with a `kernel` its integral from `low` to there.

    In the kernel, `TARGET` is the present time, and time's own symbol the variable.
    """

    order: int
    high: sympy.Expr
    low: sympy.Expr | None = None
    kernel: sympy.Expr | None = None

    @property
    def moments(self) -> list[sympy.Expr]:
        """The ends that move."""
        return [end for end in (self.low, self.high) if end is not None and end.free_symbols]


@dataclass(frozen=True, eq=False, kw_only=True)
class ChannelForm(Form):
    """A form in whose equations a jet with `past = k` is read through `channels[k - 1]`."""

    channels: tuple[Channel, ...]
    original: Form

    @cached_property
    def orders(self) -> dict[int, int]:
        """Each field's highest derivative in time."""
        exprs = [expr for block in self.of_kind("equation", "boundary") for expr in block.residuals]
        exprs += [term.operand for term in nonlocal_terms(self, exprs)]
        return {jet.field: jet.orders[self.time or 0] for jet in sorted(jets_in(*exprs), key=self._rank)}

    @cached_property
    def row_orders(self) -> list[int]:
        """The order in time of each row of the stepper's jets."""
        return [*range(max(self.orders.values(), default=0) + 1), *(channel.order for channel in self.channels)]

    @cached_property
    def linear_now(self) -> bool:
        """Whether the equations are linear once all that the channels read is known."""
        exprs = [expr for block in self.of_kind("equation") for expr in block.residuals]
        present = [jet.symbol for jet in jets_in(*exprs) if not jet.past]
        slopes = [partial_derivative(expr, symbol) for expr in exprs for symbol in facts(expr).symbols & {*present}]
        switches = [switch for expr in exprs for switch in facts(expr).switches]
        return not self.space and all(jet.past for jet in jets_in(*slopes, *switches))

    def _rank(self, jet: Jet) -> int:
        return jet.orders[self.time or 0]

    @cached_property
    def smoothing(self) -> list[int]:
        """For each channel, by how many orders a jump is smoother when it comes back."""
        read = [jet for jet in jets_in(*self.expressions) if jet.past]
        neutral = {jet.past for jet in read if self._rank(jet) >= self.orders.get(jet.field, 0)}
        return [int(k not in neutral) + (c.kernel is not None) for k, c in enumerate(self.channels, 1)]

    @cached_property
    def singular(self) -> bool:
        """Whether a kernel may give the solution a fractional power of the time at its start."""
        kernels = [channel.kernel for channel in self.channels if channel.kernel is not None]
        powers = (power for kernel in kernels for power in kernel.atoms(sympy.Pow) if power.base.has(TARGET))
        return any(not power.exp.is_Integer for power in powers) or any(k.has(sympy.log) for k in kernels)

    @cached_property
    def moving(self) -> list[int]:
        """An unknown delay moves a jump only if it reads one."""
        form, delays = self.original, [k for k, channel in enumerate(self.channels) if channel.kernel is None]
        if delays and (form.events or form.moving):
            return list(range(len(form.unknowns)))
        kernels = [channel.kernel for channel in self.channels if channel.kernel is not None]
        nodes = [switch for kernel in kernels for switch in facts(kernel).switches]
        nodes += [self.channels[k].high for k in delays if not self.smoothing[k] or _jumps(form)]
        moved = {i for i, unknown in enumerate(form.unknowns) if any(node.has(unknown.symbol) for node in nodes)}
        return sorted({*form.moving, *moved})


def _jumps(form: Form) -> bool:
    """Whether a field with a history may jump: before the start, at it, or at an impulse."""
    stated = [expr for block in form.of_kind("initial") for expr in block.residuals]
    start = {form.coordinates[form.time or 0].symbol: rounded(form.low[form.time])}
    for expr in stated:
        past = {jet.symbol: history_of(form, jet) for jet in jets_in(expr) if form.fields[jet.field].history}
        if past and expr.xreplace(past).xreplace(start) != 0:
            return True
    histories = [field.history.value for field in form.fields if field.history]
    tables = [form.functions[call.index] for value in histories for call in find(value, atoms.Call)]
    steps = any(facts(value).switches for value in histories) or any(getattr(t, "kind", "") == "step" for t in tables)
    return steps or any(load.axis == form.time for load in form.loads)


def folded(form: Form, jacobians: np.ndarray, gains: np.ndarray, axis: int) -> np.ndarray:
    """Jacobians by each row of the jets along `axis`, with each channel's added to that of its own order."""
    assert isinstance(form, ChannelForm)
    rows, gains = np.moveaxis(jacobians, axis, 0), np.moveaxis(gains, axis, 0)
    count = len(rows) - len(form.channels)
    found = np.zeros((max(count, 2), *rows.shape[1:]), rows.dtype)
    found[:count] = rows[:count]
    for channel, row, gain in zip(form.channels, rows[count:], gains, strict=True):
        found[channel.order] += gain * row
    return np.moveaxis(found, 0, axis)


def remembers(form: Form) -> bool:
    """Whether the fields depend on their own past. Readings of it do not count."""
    exprs = [expr for block in form.blocks if block.kind != "data" for expr in block.residuals]
    exprs += [part for event in form.events for part in event.parts]
    return any(True for expr in exprs for _ in past_terms(form, expr))


def looks_ahead(form: Form) -> bool:
    """Whether an integral reaches later times, as one over the whole span does, so that no step can be taken."""
    time = form.coordinates[form.time or 0]
    blocks = (block for block in form.blocks if block.kind != "data")
    entries = [entry for block in blocks for expr in block.residuals for entry in past_terms(form, expr)]
    ends = [end for entry in entries if isinstance(entry, LineIntegral) for end in (entry.low, entry.high)]
    times = np.linspace(time.low, time.high, 33)
    known = [end - time.symbol for end in ends if end.free_symbols <= {time.symbol} and not end.has(atoms.Call)]
    return any((lead > 1e-9 * np.ptp(times)).any() for lead in Program(known)({time.symbol: times}))


def require_no_stepping(form: Form, with_data: bool) -> None:
    """Refuses what only the time stepper can solve, for a scheme that takes all of time at once."""
    fix = "give a condition on each field at the start, with an unknown for a value that readings are to fix"
    if form.events:
        raise UsageError("an event needs an initial-value problem", form.events[0].span, fix)
    for block in (block for block in form.blocks if with_data or block.kind != "data"):
        for entry in (entry for expr in block.residuals for entry in past_terms(form, expr)):
            written = printing.text(form, atoms.integral(form.integrals.index(entry)))
            cause = f"`{written}` needs an initial-value problem that can be stepped forward in time"
            raise UsageError(cause, block.span, f'{fix}; or solve with method="network"')


def with_channels(form: Form) -> ChannelForm:
    return _Rewriter(form).rewritten()


def at_start(form: Form, expr: sympy.Expr) -> sympy.Expr:
    """An expression at the first instant. Memories are empty, and a fractional derivative is as free as a whole one."""
    replacements = {}
    for jet in (jet for jet in jets_in(expr) if jet.past and isinstance(form, ChannelForm)):
        present = form.channels[jet.past - 1].kernel is None or jet.orders[form.time or 0]
        replacements[jet.symbol] = jet._replace(past=0).symbol if present else S.Zero
    return expr.xreplace(replacements)


class _Rewriter:
    def __init__(self, form: Form) -> None:
        assert form.time is not None
        self.form, self.axis, self.time = form, form.time, form.coordinates[form.time].symbol
        self.start = rounded(form.coordinates[form.time].low)
        self.entries = {atoms.integral(index): entry for index, entry in enumerate(form.integrals)}
        self.channels: list[Channel] = []
        self.operands: list[sympy.Expr] = []
        self._done: dict[sympy.Basic, sympy.Expr] = {}

    def rewritten(self) -> ChannelForm:
        form = self.form
        blocks = [
            block if block.kind == "data" else replace(block, residuals=tuple(map(self, block.residuals)))
            for block in form.blocks
        ]
        events = [replace(e, test=self(e.test), values=tuple(map(self, e.values))) for e in form.events]
        used = {symbol for block in blocks if block.kind != "data" for symbol in self._inner(block.residuals)}
        integrals = [
            replace(entry, integrand=self(entry.integrand)) if symbol in used else entry
            for symbol, entry in self.entries.items()
        ]
        added, still = [], (0,) * len(form.coordinates)
        for index, operand in enumerate(self.operands, len(form.fields)):
            added.append(Field(printing.text(form, operand), self._axes(operand)))
            blocks.append(Block("equation", (Jet(index, still).symbol - self(operand),), name=added[-1].name))
        sizes = [form.scales.size(operand) for operand in self.operands]
        parts = {field.name: getattr(form, field.name) for field in fields(Form)}
        changed = {"blocks": tuple(blocks), "events": tuple(events), "integrals": tuple(integrals)}
        changed |= {"fields": (*form.fields, *added), "scales": form.scales.extended(sizes)}
        return ChannelForm(**(parts | changed), channels=tuple(self.channels), original=form)

    def __call__(self, expr: sympy.Basic) -> sympy.Expr:
        return substitute(expr, self._rule)

    def _inner(self, exprs: tuple[sympy.Expr, ...]) -> Iterator[sympy.Symbol]:
        for symbol in {symbol for expr in exprs for symbol in facts(expr).symbols} & self.entries.keys():
            yield symbol
            yield from self._inner(self.entries[symbol].parts)

    def _rule(self, node: sympy.Basic) -> sympy.Expr | None:
        entry = self.entries.get(node) if node.is_Symbol else None
        if node not in self._done and isinstance(entry, Shifted | LineIntegral) and reads_the_past(self.form, entry):
            self._done[node] = self._delay(node, entry) if isinstance(entry, Shifted) else self._memory(node, entry)
        return self._done.get(node)

    def _through(self, jet: Jet, channel: Channel) -> sympy.Symbol:
        if channel not in self.channels:
            self.channels.append(channel)
        return jet._replace(past=1 + self.channels.index(channel)).symbol

    def _delay(self, symbol: sympy.Symbol, entry: Shifted) -> sympy.Expr:
        moment = self(entry.position)
        if self._varies_in_space(moment) or (self.form.space and all_jets(self.form, moment)):
            self._refuse(symbol, "its delay varies in space or with a field")
        present = {jet.symbol: self._delayed(jet, moment) for jet in jets_in(entry.integrand)}
        return entry.integrand.xreplace({**present, self.time: moment})

    def _delayed(self, jet: Jet, moment: sympy.Expr) -> sympy.Expr:
        if self.axis not in self.form.fields[jet.field].axes:
            return jet.symbol
        read = self._stand_in(jet.symbol) if self._is_flux(jet) else jet
        value = self._through(read, Channel(read.orders[self.axis], moment))
        if not self.form.fields[jet.field].history:
            return value
        early, history = (
            compare(moment, "<", self.start),
            substitute(history_of(self.form, jet), {self.time: moment}.get),
        )
        return choose([(history, early), (S.Zero, S.true)]) + choose([(S.Zero, early), (S.One, S.true)]) * value

    def _memory(self, symbol: sympy.Symbol, entry: LineIntegral) -> sympy.Expr:
        if self._varies_in_space(entry.low) or self._varies_in_space(entry.high):
            self._refuse(symbol, "its limits vary in space")
        early = not (entry.low.is_number and entry.low >= self.start) and not isinstance(entry, FractionalDerivative)
        early = early and all(self.form.fields[jet.field].history for jet in all_jets(self.form, entry.integrand))
        total = early_integral(self.form, entry) if early else S.Zero
        for kernel, operand in self._products(symbol, entry.integrand):
            outside, inside = kernel.as_independent(self.time, TARGET, as_Add=False)
            if self._varies_in_space(inside):
                self._refuse(symbol, "its kernel varies in space")
            for factor, jet in self._linear(operand):
                channel = Channel(jet.orders[self.axis], entry.high, entry.low, inside)
                total += outside * factor * self._through(jet, channel)
        return total

    def _products(self, symbol: sympy.Symbol, integrand: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
        """The integrand as a sum of kernels, with the present time and no field, times operands, which lack it."""
        if TARGET not in facts(integrand).symbols:
            return [(S.One, integrand)]
        if not all_jets(self.form, integrand):
            return [(integrand, S.One)]
        if integrand.is_Add:
            return [pair for term in integrand.args for pair in self._products(symbol, term)]
        pairs = [(S.One, S.One)]
        for factor in integrand.args if integrand.is_Mul else self._refuse(symbol, "a function in it takes both times"):
            pairs = [(a * c, b * d) for a, b in pairs for c, d in self._products(symbol, factor)]
            if len(pairs) > _MOST_PRODUCTS:
                self._refuse(symbol, "it multiplies out to too many terms")
        return pairs

    def _linear(self, operand: sympy.Expr) -> list[tuple[sympy.Expr, Jet]]:
        """The operand as a sum of jets with factors that do not change in time, if need be by a further field."""
        jets = jets_in(operand)
        factors = [partial_derivative(operand, jet.symbol) for jet in jets]
        steady = not jets_in(*factors) and not any(factor.has(self.time) for factor in factors)
        nested = facts(operand).symbols & self.entries.keys() or any(map(jets_in, facts(operand).switches))
        if (
            jets
            and steady
            and not nested
            and not any(map(self._is_flux, jets))
            and operand.xreplace({jet.symbol: S.Zero for jet in jets}) == 0
        ):
            return list(zip(factors, jets, strict=True))
        return [(S.One, self._stand_in(operand))]

    def _is_flux(self, jet: Jet) -> bool:
        """A derivative in space is remembered as a further field, so that the boundary conditions act on it."""
        return not jet.pinned and any(jet.orders[axis] for axis in self.form.space)

    def _stand_in(self, operand: sympy.Expr) -> Jet:
        if operand not in self.operands:
            self.operands.append(operand)
        index = len(self.form.fields) + self.operands.index(operand)
        return Jet(index, (0,) * len(self.form.coordinates))

    def _axes(self, expr: sympy.Expr) -> tuple[int, ...]:
        return tuple(range(len(self.form.coordinates))) if self._varies_in_space(expr) else (self.axis,)

    def _varies_in_space(self, expr: sympy.Expr) -> bool:
        form, symbols = self.form, facts(expr).symbols
        read = (set(form.fields[j.field].axes) - set(dict(j.pinned)) for j in map(jet_of, symbols) if j)
        own = {atoms.REGION, *(form.coordinates[axis].symbol for axis in form.space)}
        lines = any(isinstance(self.entries.get(symbol), Shifted | LineIntegral) for symbol in symbols)
        return bool(form.space) and (lines or bool(own & symbols) or any(axes - {self.axis} for axes in read))

    def _refuse(self, symbol: sympy.Symbol, reason: str) -> NoReturn:
        span = next((block.span for block in self.form.blocks if any(e.has(symbol) for e in block.residuals)), None)
        cause = f"`{printing.text(self.form, symbol)}` cannot be stepped in time, since {reason}"
        raise UsageError(cause, span, 'solve with method="network"')
