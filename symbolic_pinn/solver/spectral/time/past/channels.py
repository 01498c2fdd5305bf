"""A form's delays and memories as channels: linear operators in time, each applied to the whole state.

A remembered derivative of a field becomes a jet with `past` set, whose values are one more row of the stepper's jets.
So a system needs to know nothing of the past, in any number of dimensions.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from sympy import S

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.form import Form
from symbolic_pinn.ir.nonlocal_terms import nonlocal_terms
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.atoms import TARGET, Jet, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import facts, find
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.memory import history_of, past_terms
from symbolic_pinn.symbolic.model import LineIntegral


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
    start = {form.coordinates[form.time or 0].symbol: rounded(form.coordinates[form.time or 0].low)}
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


def at_start(form: Form, expr: sympy.Expr) -> sympy.Expr:
    """An expression at the first instant. Memories are empty, and a fractional derivative is as free as a whole one."""
    if not isinstance(form, ChannelForm):
        return expr
    replacements = {}
    for jet in (jet for jet in jets_in(expr) if jet.past):
        present = form.channels[jet.past - 1].kernel is None or jet.orders[form.time or 0]
        replacements[jet.symbol] = jet._replace(past=0).symbol if present else S.Zero
    return expr.xreplace(replacements)
