"""The last pass over each expression: normals, slopes, materials and integrals take their form in a Model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import declarations, fractional
from symbolic_pinn.symbolic.expand.derivatives import resolved
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.sites import snapped, with_normal
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.algebra import rounded, substitute
from symbolic_pinn.symbolic.expr.nodes import Caputo, Impulse, Moved, Over, Slope, Sweep, facts, find, has, jets
from symbolic_pinn.symbolic.model import (
    FractionalDerivative,
    Integral,
    LineIntegral,
    Load,
    Observation,
    Place,
    Shifted,
    Term,
)
from symbolic_pinn.symbolic.passes.materials import by_region


class Canonicalizer:
    """Collects the integrals and the unknowns of the expressions that pass through it."""

    def __init__(self, scope: Scope, integrals: Sequence[Integral] = ()) -> None:
        self._scope = scope
        self.integrals = list(integrals)
        self.unknowns: set[str] = set()

    def term(self, term: Term) -> Term:
        with located(term.span):
            if term.group != "pde":
                _check_slopes(term)
            _check_switches(self._scope, term.residual)
            place = self._place(term.place)
            return replace(term, residual=self.expression(term.residual, place), place=place)

    def _place(self, place: Place) -> Place:
        return replace(place, pinned=snapped(self._scope, place.pinned), without=tuple(map(self._place, place.without)))

    def observation(self, observation: Observation) -> Observation:
        with located(observation.span):
            _check_switches(self._scope, observation.expr)
            fixed = [
                (axis, float(column[0])) for axis, column in enumerate(observation.points.T) if np.ptp(column) == 0
            ]
            return observation.mapped(lambda expr: self.expression(expr, Place(tuple(fixed))))

    def load(self, load: Load) -> Load:
        self.unknowns.update(self._scope.unknowns_in(load.position))
        with located(load.span):
            return replace(load, jumps=tuple(self.expression(jump, Place()) for jump in load.jumps))

    def expression(self, expr: sympy.Expr, place: Place | None) -> sympy.Expr:
        """Without a place, the normal stays as it is."""
        scope = self._scope
        if has(expr, Impulse):
            raise CompileError("a `delta` has a meaning only in an equation", fix="add it there as a load")
        self.unknowns.update(scope.unknowns_in(expr))
        expr = by_region(scope, resolved(scope, expr))
        if place is not None:
            expr = with_normal(scope, expr, place)
        pinned = {
            jet.symbol: jet._replace(pinned=snapped(scope, jet.pinned)).symbol for jet in jets(expr) if jet.pinned
        }
        if not pinned and not has(expr, Over, Moved, Caputo):
            return expr

        def rule(node: sympy.Basic) -> sympy.Basic | None:
            if isinstance(node, Moved | Caputo):
                return self._symbol(self._delay(node, place) if isinstance(node, Moved) else self._caputo(node, place))
            return self._integral(node) if isinstance(node, Over) else pinned.get(node)

        return substitute(expr, rule)

    def _delay(self, moved: Moved, place: Place | None) -> Integral:
        jet, axis, moment = moved.args
        position = self.expression(moment, place)
        if axis != self._scope.time or self._scope.symbols[int(axis)] not in facts(position).symbols:
            _refuse_moved(self._scope, moved)  # as y(1 - y(t - 1)), which lacks its `*`
        return Shifted(self.expression(jet, place), axis=int(axis), position=position)

    def _caputo(self, node: Caputo, place: Place | None) -> Integral:
        scope, order = self._scope, node.args[1]
        whole = fractional.whole_order(order, declarations.read_unknowns(scope, ()))
        parts = (fractional.as_memory(scope, node, whole), node.args[0])
        integrand, function = (self.expression(part, place) for part in parts)
        time = scope.coordinates[axis := scope.time or 0]
        span = {"axis": axis, "low": rounded(time.low), "high": time.symbol}
        return FractionalDerivative(integrand, **span, function=function, order=order, whole=whole)

    def _integral(self, over: Over) -> sympy.Symbol:
        place = self._place(over.args[1].value)
        integral = Integral(self.expression(over.args[0], place), place)
        if isinstance(over, Sweep):
            integral = LineIntegral(integral.integrand, axis=int(over.args[2]), low=over.args[3], high=over.args[4])
        return self._symbol(integral)

    def _symbol(self, integral: Integral) -> sympy.Symbol:
        if integral not in self.integrals:
            self.integrals.append(integral)
        return atoms.integral(self.integrals.index(integral))


def _refuse_moved(scope: Scope, moved: Moved) -> None:
    name = scope.symbols[int(moved.args[1])]
    fix = f"a field is read at `{name}` itself, at a number, or at the variable of an integral; a product needs its `*`"
    raise CompileError(f"the argument for `{name}` is neither that nor a number", fix=fix)


def _check_slopes(term: Term) -> None:
    """Along a face or at the start, the slope of a given step is a spike that no sample would see."""
    for slope in find(term.residual, Slope):
        across = term.place.boundary or int(slope.args[1]) in dict(term.place.pinned)
        if not across and not jets(slope):
            raise CompileError("this condition differentiates a jump", fix="write the slope out, or smooth the jump")


def _check_switches(scope: Scope, expr: sympy.Expr) -> None:
    for switch in facts(expr).switches:
        functions = [name for name in scope.unknowns_in(switch) if any(f.name == name for f in scope.functions)]
        if not jets(switch) and not has(switch, Over) and functions:
            cause = f"the place of a jump depends on the unknown function `{functions[0]}`, which a fit cannot move"
            raise CompileError(cause, fix="give it a value, or smooth the jump, as in `(1 + tanh((t - a)/width))/2`")
