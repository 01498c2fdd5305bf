"""Rewrites a form's delays and memories as channels. An operand that is not linear becomes a further field."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, NoReturn

import sympy
from sympy import S

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.solver.spectral.time.past.channels import Channel, ChannelForm
from symbolic_pinn.solver.spectral.time.past.early import early_integral
from symbolic_pinn.symbolic import printing
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import choose, compare, rounded, substitute
from symbolic_pinn.symbolic.expr.atoms import TARGET, Jet, jet_of, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.memory import history_of, reads_the_past
from symbolic_pinn.symbolic.model import Field, FractionalDerivative, LineIntegral, Shifted
from symbolic_pinn.symbolic.structure import all_jets

_MOST_PRODUCTS = 64  # into which an integrand is multiplied out


def with_channels(form: Form) -> ChannelForm:
    return _Rewriter(form).rewritten()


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
        changed: dict[str, Any] = {"blocks": tuple(blocks), "events": tuple(events), "integrals": tuple(integrals)}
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
