"""Checks that no two conditions ask different things of one place. A clash at a mere corner is allowed."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import sympy

from symbolic_pinn.errors import Error, IllPosedError
from symbolic_pinn.limits import ROUND_OFF
from symbolic_pinn.symbolic import places, printing
from symbolic_pinn.symbolic.checks.missing import location
from symbolic_pinn.symbolic.expr.atoms import Call, integral, jet_of, jets_in
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Model, Place, Table, Term
from symbolic_pinn.symbolic.probing import Probe, Sites

_AGREE = 1e-6  # relative to the values: users round what they type


def contradictions(probe: Probe) -> Iterator[Error]:
    """An error for each pair of linear conditions that give one quantity two values on a shared place."""
    model = probe.model
    known = [(term, _variables(model, term)) for term in model.conditions if _is_known(model, term.residual)]
    sharing: dict[sympy.Symbol, list[int]] = {}
    for index, (_, own) in enumerate(known):
        for symbol in own:
            sharing.setdefault(symbol, []).append(index)
    for pair in sorted({pair for group in sharing.values() for pair in itertools.combinations(group, 2)}):
        (first, own), (second, others) = (known[index] for index in pair)
        if first.residual != second.residual and (shared := _overlap(probe, first, second)):
            variables = sorted(own | others, key=str)
            if error := _compare(probe, first, second, variables, shared):
                yield error


def _is_known(model: Model, expr: sympy.Expr) -> bool:
    tables = all(isinstance(model.functions[call.index], Table) for call in expr.atoms(Call))
    return tables and expr.free_symbols.isdisjoint(unknown.symbol for unknown in model.unknowns)


def _variables(model: Model, term: Term) -> set[sympy.Symbol]:
    integrals = {integral(index) for index in range(len(model.integrals))} & term.residual.free_symbols
    return {jet.symbol for jet in jets_in(term.residual)} | integrals


def _overlap(probe: Probe, first: Term, second: Term) -> Sites | None:
    """Samples of one place that lie in the other. Random samples miss an edge that two faces share."""
    for inner, outer in ((first.place, second.place), (second.place, first.place)):
        if inner.boundary or set(outer.pinned) <= set(inner.pinned):
            sites = probe.sites(inner)
            if (mask := places.selects(probe.model, outer, sites.points, sites.normals)).any():
                points = sites.points[mask]
                return Sites(probe.model, points, None if sites.normals is None else sites.normals[mask])
    return None


def _compare(probe: Probe, first: Term, second: Term, variables: Sequence[sympy.Symbol], shared: Sites) -> Error | None:
    """Two linear conditions clash where their slopes are in proportion and their values are not."""
    slopes = [partial_derivative(term.residual, symbol) for term in (first, second) for symbol in variables]
    if any(slope.has(*variables) for slope in slopes):
        return None
    program, zero = Program([first.residual, second.residual, *slopes]), dict.fromkeys(variables, np.float64(0))
    with np.errstate(all="ignore"):
        values, directions, pivots = _normalized(probe.run(program, shared, zero))
        # Values over the whole domain set the scale, so that sin(pi*x) at x = 1 passes for 0.
        around = _normalized(probe.run(program, probe.sites(Place()), zero))[0]
        scale = np.abs(values).max(axis=0) + _AGREE * np.abs(around[np.isfinite(around)]).max(initial=0)
        parallel = np.isclose(directions[0], directions[1], rtol=ROUND_OFF, atol=0).all(axis=0)
        clash = parallel & (np.abs(values[0] - values[1]) > _AGREE * scale)
    if not clash.any():
        return None
    row = int(clash.argmax())
    alone = np.count_nonzero(directions[0][:, row]) == 1 and jet_of(variables[pivots[row]])
    subject = printing.text(probe.model, variables[pivots[row]]) if alone else "the same quantity"
    where = location(probe.model, shared.points[row], range(shared.points.shape[1]))
    lines = f"lines {first.span.line} and {second.span.line}" if first.span and second.span else "two conditions"
    return IllPosedError(
        f"{lines} contradict each other: at {where} they give {subject} the values "
        f"{values[0, row] + 0:.8g} and {values[1, row] + 0:.8g}",
        second.span,
        "narrow one of them with `where`, or write `elsewhere` for the rest of the boundary",
    )


def _normalized(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both conditions, solved for the variable that weighs most in the first: values, slopes, and that variable."""
    slopes = rows[2:].reshape(2, -1, rows.shape[1])
    pivots = np.abs(slopes[0]).argmax(axis=0)
    leading = slopes[:, pivots, np.arange(rows.shape[1])]
    return -rows[:2] / leading, slopes / leading[:, None], pivots
