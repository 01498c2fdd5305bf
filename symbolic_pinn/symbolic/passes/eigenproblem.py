"""Eigenproblems: what numbers the modes, how the eigenvalue enters, and what sets the size of the fields."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from symbolic_pinn import limits
from symbolic_pinn.errors import CompileError, IllPosedError, Span
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import facts
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.families.rewriting import expressions
from symbolic_pinn.symbolic.model import Integral, Model, Place, Spectrum, Term
from symbolic_pinn.symbolic.probing import Probe, scatter
from symbolic_pinn.symbolic.structure import all_jets
from symbolic_pinn.syntax import tree

_POWERS = (1, 2, 3, 4)  # of the eigenvalue, as in `omega^2*u`
_AGREE = 1e-9


def with_spectrum(model: Model) -> Model:
    """The model with its `Spectrum` and, unless a condition sets their size, a unit norm for its fields."""
    lines = [line for line in model.scope.names.unknowns.values() if line.eigen is not None]
    if not lines:
        return model
    name, span = lines[0].name, lines[0].span
    if model.time is not None:
        fix = "put in the form of a mode, such as `u(x)*exp(-rate*t)`, and divide time out"
        raise IllPosedError("an eigenproblem has no time", model.coordinates[model.time].span or span, fix)
    probe, symbols = Probe(model), [atoms.variable(line.name) for line in lines]
    sizing = _sizing(probe)
    stated = [term for term in (*model.equations, *model.conditions) if term.span != sizing]
    if any(jump != 0 and not all_jets(model, jump) for load in model.loads for jump in load.jumps):
        raise IllPosedError("an eigenproblem has no loads", model.loads[0].span, "multiply the `delta` by a field")
    if any(end.has(*symbols) for c in model.coordinates for end in c.ends if end is not None):
        raise IllPosedError(f"the eigenvalue `{name}` is an end", span, "scale the coordinate by it")
    jumps = [Term(jump, Place(), "pde", span=load.span) for load in model.loads for jump in map(sympy.S, load.jumps)]
    spectrum = Spectrum(
        tuple(line.name for line in lines),
        _mode(model, lines[0].eigen, span),
        _power(probe, [*stated, *jumps], symbols, span),
        sizing or span,
        normalised=sizing is None,
    )
    if sizing:
        return replace(model, spectrum=spectrum)
    still = (0,) * len(model.coordinates)
    squares = sympy.Add(*(atoms.Jet(index, still).symbol ** 2 for index in range(len(model.fields))))
    norm = Term(atoms.integral(len(model.integrals)) - 1, Place(), "boundary", "normalisation", span)
    integrals = (*model.integrals, Integral(squares * model.volume))
    return replace(model, spectrum=spectrum, integrals=integrals, conditions=(*model.conditions, norm))


def _mode(model: Model, arguments: Sequence[str], span: Span) -> str | None:
    """The eigenvalue's argument that the problem itself does not use, which numbers the modes."""
    stated = expressions((model.equations, model.conditions, model.integrals, model.coordinates, model.loads))
    used = {symbol.name for expr in stated for symbol in expr.free_symbols}
    names = model.scope.names
    roots = [*names.lines(tree.IntervalLine), *names.lines(tree.RegionLine), *names.lines(tree.Equation)]
    written = (part for root in (*roots, *(d.body for d in names.definitions.values())) for part in tree.walk(root))
    used |= {part.name for part in written if isinstance(part, tree.Name) and part.name in names.fixed} - {"mode"}
    free = [c for c in model.coordinates if c.name in arguments and c.name not in used]
    if len(free) > 1:
        raise IllPosedError("two parameters could number the modes", span, f"drop `{free[1].name}`, or use it")
    for c in free:
        if c.name in names.fixed:
            raise CompileError("several listed parameters change the geometry", span, "solve for each value in turn")
        if c.words or not c.values or any(value < 1 or value != int(value) for value in c.values):
            cause = f"`{c.name}` numbers the modes, so it takes whole numbers from 1"
            raise IllPosedError(cause, c.span, f"write `parameter {c.name} in {{1, 2, 3}}`")
        limits.enforce(int(max(c.values)), limits.MODES, "this mode is too high", "ask for lower ones", c.span)
    if not free and any(c.name == "mode" and c.name in arguments for c in model.coordinates):
        raise IllPosedError("`mode` only numbers the modes, so no equation can use it", span, "use another parameter")
    return free[0].name if free else None


def _local(model: Model, expr: sympy.Expr) -> sympy.Expr:
    """The expression with each integral as its integrand, which is as linear as the integral."""
    for index, entry in reversed(list(enumerate(model.integrals))):
        expr = expr.xreplace({atoms.integral(index): entry.integrand})
    return expr


def _values(probe: Probe, term: Term, weights: tuple[float, float], given: dict[sympy.Symbol, float]) -> np.ndarray:
    """The residual on a sum of two arbitrary fields."""
    expr, sites = _local(probe.model, term.residual), probe.sites(term.place)
    values: dict[sympy.Basic, Any] = {symbol: np.float64(value) for symbol, value in given.items()}
    for jet in atoms.jets_in(expr):
        first, second = (scatter(jet.symbol.name + mark, len(sites)) for mark in "ab")
        values[jet.symbol] = weights[0] * first + weights[1] * second
    return np.nan_to_num(probe.run(Program([expr]), sites, values)[0])


def _sizing(probe: Probe) -> Span | None:
    """The line that sets the size of the fields. All others must be linear and homogeneous."""
    model, found = probe.model, list[Span | None]()
    for term in (*model.equations, *model.conditions):
        if not all_jets(model, term.residual):
            continue
        none, first, second, both = (_values(probe, term, w, {}) for w in ((0, 0), (1, 0), (0, 1), (2, -3)))
        with np.errstate(all="ignore"):
            parts = [first - none, second - none, both - none]
            linear = (
                np.abs(parts[2] - 2 * parts[0] + 3 * parts[1]) <= _AGREE * np.abs([none, *parts]).sum(axis=0)
            ).all()
        if linear and not none.any():
            continue
        free = {axis for jet in atoms.jets_in(term.residual) for axis in set(model.space) - {*dict(jet.pinned)}}
        if term.group == "pde" or free - {*dict(term.place.pinned)} or not none.any():
            cause = "is not linear in the fields" if not linear else "has a term without a field"
            fix = "for one solution of such a problem, write `unknown` for `eigenvalue`, and add a condition"
            raise IllPosedError(f"an eigenproblem is linear and homogeneous, but this line {cause}", term.span, fix)
        found.append(term.span)
    if len(set(found)) > 1:
        fix = "keep one; the others need 0 on their right side"
        raise IllPosedError("two conditions set the size of a mode", found[-1], fix)
    return found[0] if found else None


def _power(probe: Probe, terms: Sequence[Term], symbols: Sequence[sympy.Symbol], span: Span) -> int:
    """The one power p of the eigenvalue E that the problem is linear in, so that E*R''(E) = (p - 1)*R'(E)."""
    name, powers = symbols[0], set(_POWERS)
    slopes = [replace(term, residual=partial_derivative(_local(probe.model, term.residual), name)) for term in terms]
    if not any(term.residual != 0 for term in slopes):
        raise IllPosedError(f"no equation or condition uses the eigenvalue `{name}`", span, "use it, or remove it")
    for term in slopes:
        bend = replace(term, residual=name * partial_derivative(term.residual, name))
        given = {**dict.fromkeys(symbols, 0.0), name: 0.83}
        first, second = (_values(probe, each, (1, 0), given) for each in (term, bend))
        powers = {p for p in powers if np.allclose(second, (p - 1) * first, rtol=_AGREE, atol=0)}
        if not powers or any(switch.has(name) for switch in facts(term.residual).switches):
            fix = f"it may hold one power of `{name}`; for `{name}^2*u` beside `{name}*u`, add a field `v = {name}*u`"
            raise IllPosedError(f"this is not linear in the eigenvalue `{name}`", term.span, fix)
    return min(powers, key=_POWERS.index)
