"""The window of a mapped coordinate: the finite interval in which its solution is expected to vary.

It holds every place that the text singles out, and a margin in which the solution decays. The rate of decay follows
from the balance of terms in the equations, and is integrated outward as in a WKB approximation.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.symbolic.expand.scope import Scope
from symbolic_pinn.symbolic.expr.algebra import rounded
from symbolic_pinn.symbolic.expr.atoms import jets_in, variable
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.nodes import jets
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Coordinate, Model, Place, Term
from symbolic_pinn.symbolic.passes.mapping import rewindowed
from symbolic_pinn.symbolic.passes.thin_start import initial_value
from symbolic_pinn.symbolic.probing import Sites
from symbolic_pinn.symbolic.scaling.marks import DISTANCES, marks_of
from symbolic_pinn.symbolic.scaling.scales import estimate
from symbolic_pinn.symbolic.scaling.state import Linearized, StandIn, typical

ODD = 1.0123456789  # keeps a window's end off the round numbers at which users put things
_EFOLDS = 10.0  # by which a solution decays within the margin
_POWER = 4.0  # decay up to this power of the distance is algebraic, and has no length of its own
_TIME_RATE = 3.0  # times the stand-in's rate in time: what diffuses or travels stays within the margin
_WIDTHS = 4.0  # the least margin, in half-widths of the places that are singled out
_TAIL = 1e5  # in windows: how far an algebraic solution is followed at first
_EXCITED = 1.4  # how much farther than the lowest mode the next few reach
_SWEEPS = 6


def provisional(scope: Scope, terms: Sequence[Term]) -> tuple[Coordinate, ...]:
    """Windows that hold all the places that the terms single out."""
    coordinates = list(scope.coordinates)
    for axis, c in enumerate(scope.coordinates):
        if c.mapped:
            marks = [at for term in terms for a, at in _pins(term) if a == axis]
            if c.infinite:
                marks += marks_of(scope, axis, [part for term in terms for part in (term.residual, term.place.where)])
            coordinates[axis] = _around(c, [at for at in marks if math.isfinite(at)])
    return tuple(coordinates)


def _pins(term: Term) -> list[tuple[int, float]]:
    return [*term.place.pinned, *(pin for jet in jets(term.residual) for pin in jet.pinned)]


def _around(c: Coordinate, marks: list[float]) -> Coordinate:
    fixed = [at for at, end in zip((c.low, c.high), c.ends, strict=True) if end is None]
    marks = [at for at in marks if c.low <= at <= c.high] + fixed or [0.0]
    margin = ODD * (_WIDTHS * (max(marks) - min(marks)) / 2 or 1.0)
    low, high = min(marks) - margin, max(marks) + margin
    return replace(c, low=c.low if c.ends[0] is None else low, high=c.high if c.ends[1] is None else high)


def sized(model: Model) -> Model:
    """The model with the margins that its equations call for, and with its readings inside."""
    if np.isnan(model.low).any():
        return model
    marked = {axis: _marked(model, axis) for axis, c in enumerate(model.coordinates) if c.mapped}
    found, settled = _settled(model, marked, np.fmin)
    # In a similarity solution the slowest rate falls with the window, so only the fastest has a length of its own.
    if not settled and any(c.infinite for c in model.coordinates):
        other, settled = _settled(model, marked, np.fmax)
        found = other if settled else found
        if not settled and model.observations and any(unknown.guess is None for unknown in model.unknowns):
            # Such unknowns take their sizes from the window and it from them, so only the readings give a length.
            around = (_around(c, [*marked[a]]) if c.infinite else c for a, c in enumerate(model.coordinates))
            found = rewindowed(model, list(around))
    return _with_guesses(found, marked)


def _settled(model: Model, marked: Mapping[int, tuple[float, float]], pick: np.ufunc) -> tuple[Model, bool]:
    """The model with windows that suit the scales in them, and whether they do. `pick` chooses among rates of decay."""
    steps: dict[tuple[int, int], tuple[float, float]] = {}
    for sweep in range(_SWEEPS):
        state, coordinates = estimate(model)._state, list(model.coordinates)
        for axis, (low, high) in marked.items():
            c = model.coordinates[axis]
            if not c.infinite:
                coordinates[axis] = _moving_window(state, axis, low, high)
                continue
            margins = [
                _margin(state, axis, side, (low, high), steps, pick) if end is not None and end.is_infinite else 0.0
                for side, end in enumerate(c.ends)
            ]
            coordinates[axis] = replace(c, low=low - margins[0], high=high + margins[1])
        ratios = [
            (b.high - b.low) / (a.high - a.low) for a, b in zip(model.coordinates, coordinates, strict=True) if a.mapped
        ]
        settled = all(2 / 3 < ratio < 1.5 for ratio in ratios)
        if settled or sweep == _SWEEPS - 1:
            return rewindowed(model, [_with_tails(state, axis, c) for axis, c in enumerate(coordinates)]), settled
        model = rewindowed(model, coordinates)
    raise AssertionError


def _marked(model: Model, axis: int) -> tuple[float, float]:
    """The interval of the places that the text and its readings single out."""
    c, terms = model.coordinates[axis], (*model.equations, *model.conditions)
    marks = [at for term in terms for a, at in _pins(term) if a == axis and at not in (c.low, c.high)]
    marks += [at for at, end in zip((c.low, c.high), c.ends, strict=True) if end is None]
    for each in model.observations:
        if len(each.points) and axis in model.scope.axes_of(each.expr):
            marks += [float(each.points[:, axis].min()), float(each.points[:, axis].max())]
    if c.infinite:
        scope, state = model.scope, StandIn(model)
        exprs = [part for term in terms for part in (term.residual, term.place.where)] + [*scope.materials]
        exprs += [entry.integrand for entry in model.integrals] + [f.guess for f in model.fields if f.guess is not None]
        exprs += [partial_derivative(t.residual, jet.symbol) for t in model.equations for jet in jets(t.residual)]
        marks += [float(load.position) for load in model.loads if load.axis == axis and load.position.is_number]
        guesses = {u.symbol: rounded(u.guess) for u in model.unknowns if u.guess is not None}
        exprs = [
            expr.xreplace(guesses)
            for expr in (*exprs, *(load.position - c.symbol for load in model.loads if load.axis == axis))
        ]
        marks += [at for at in marks_of(scope, axis, exprs) if c.bounds[0] <= at <= c.bounds[1]]
        marks += [_start(state, end) * ODD for end in c.ends if end is not None and not end.is_infinite]
    return min(marks, default=0.0), max(marks, default=0.0)


def _start(state: StandIn, end: sympy.Expr) -> float:
    return float(np.mean(_values(state, end)))


def _values(state: StandIn, end: sympy.Expr) -> np.ndarray:
    """An end at sample points, with each field at its initial value and each unknown at its guess, or else at 0."""
    given = {unknown.symbol: np.float64(unknown.guess or 0.0) for unknown in state.model.unknowns}
    given |= {jet.symbol: np.float64(initial_value(state.model, jet.symbol) or 0.0) for jet in jets(end)}
    return np.nan_to_num(state.probe.run(Program([end]), state.probe.sites(Place()), given)[0])


def _moving_window(state: StandIn, axis: int, low: float, high: float) -> Coordinate:
    """From the least to the greatest of what is known of the ends, and a decay length wide if nothing is."""
    c = state.model.coordinates[axis]
    known = [
        np.array([at]) if end is None else _values(state, end) for at, end in zip((c.low, c.high), c.ends, strict=True)
    ]
    seen = [low, high] if state.model.observations and (low or high) else []
    low, high = min([known[0].min(), *seen]), max([known[1].max(), *seen])
    guessed = {unknown.symbol for unknown in state.model.unknowns if unknown.guess is not None}
    given = guessed | {other.symbol for other in state.model.coordinates}
    width = high - low
    if width <= 0 or any(end is not None and not end.free_symbols <= given for end in c.ends):
        side = int(c.ends[1] is not None)
        reach = _reach(state, axis, side, (high, low)[side], far=False)
        width = max(1.25 * width, reach / 8 if width <= 0 or jets_in(*filter(None, c.ends)) else 0.0) or 1.0
    if c.ends[1] is None:
        return replace(c, low=c.high - ODD * width)
    low = c.low if c.ends[0] is None else low - (ODD - 1) * width
    return replace(c, low=low, high=low + ODD**2 * width)


def _margin(
    state: StandIn,
    axis: int,
    side: int,
    marked: tuple[float, float],
    steps: dict[tuple[int, int], tuple[float, float]],
    pick: np.ufunc,
) -> float:
    """One step of the secant method, in logarithms, since the fields' scales depend on the window."""
    c, width = state.model.coordinates[axis], marked[1] - marked[0]
    old = (marked[0] - c.low, c.high - marked[1])[side]
    new, spectrum = _confinement(state, axis, side, marked[side]), state.model.spectrum
    if not spectrum or state.unknowns[variable(spectrum.names[0])] != 1:  # 1 is what is assumed of an unknown size
        new = new or _reach(state, axis, side, marked[side], True, pick)
        new = new or _reach(state, axis, side, marked[side], False, pick)
    if not new:
        return ODD * (_WIDTHS * (width or abs(marked[side])) or 1.0)
    if old > 0:
        at, gap = math.log(old), math.log(new / old)
        before, earlier = steps.get((axis, side), (at, gap))
        slope = (gap - earlier) / (at - before) if abs(at - before) > 0.1 else -1.0
        steps[axis, side] = at, gap
        new = math.exp(at - gap / min(slope, -0.5))
    return ODD * max(new, width / 2 * (_WIDTHS if len(state.model.coordinates) > 1 else 1))


def _confinement(state: StandIn, axis: int, side: int, start: float) -> float:
    """The reach of an eigenproblem's modes in a potential that rises, or about a `delta`."""
    if not state.model.spectrum:
        return 0.0
    still = copy.copy(state)
    still.unknowns = state.unknowns | dict.fromkeys(map(variable, state.model.spectrum.names), 0.0)
    reaches, sites = [_EXCITED * _reach(still, axis, side, start, far=True)], state.probe.sites(Place())
    for load in (load for load in state.model.loads if load.axis == axis):  # a `delta` binds over flux/jump
        for flux, jump in zip(state.model.continuous, map(sympy.S, load.jumps), strict=True):
            slopes = [typical(state.run(Linearized(state, expr, sites).slopes, sites)) for expr in (flux, jump)]
            reaches += [4 * _EFOLDS * slopes[0] / slopes[1]] if slopes[1] else []
    return max(reaches)


def _ray(state: StandIn, term: Term, axis: int, positions: np.ndarray) -> Linearized:
    points = np.tile((state.probe.low + state.probe.high) / 2, (len(positions), 1))
    points[:, axis] = positions
    sites = Sites(state.model, np.clip(points, state.probe.low, state.probe.high))
    sites.values[state.model.coordinates[axis].symbol] = positions
    return Linearized(state, term.residual, sites)


def _far_values(state: StandIn, axis: int, side: int) -> dict[sympy.Symbol, float]:
    """What the conditions at an end say of single fields and derivatives."""
    c, found = state.model.coordinates[axis], {}
    for term in state.model.conditions:
        there = term.place.boundary or (axis, (c.low, c.high)[side]) in term.place.pinned
        if there and len(own := jets(term.residual)) == 1:
            line = Linearized(state, term.residual, state.probe.sites(term.place))
            if line.linear and line.jets and len(line.sites):
                found[own[0].symbol] = float(np.mean(-line.forcing() / state.run(line.slopes, line.sites)[0]))
                found[own[0].symbol] += 0.0 if any(own[0].orders) else state.shift[own[0].field]
    return found


def _given(state: StandIn, line: Linearized, far: dict[sympy.Symbol, float] | None) -> dict[sympy.Basic, np.float64]:
    """Fields of their typical size or, with `far`, at rest at their values there."""
    given = {symbol: np.float64(value) for symbol, value in state.unknowns.items()}
    for jet in line.jets:
        size = state.scale[jet.field] * state.rate(jet)
        value = size * (far is None) if any(jet.orders) else state.shift[jet.field] + 0.7 * size
        given[jet.symbol] = np.float64((far or {}).get(jet.symbol, value))
    return given


def _reach(state: StandIn, axis: int, side: int, start: float, far: bool, pick: np.ufunc = np.fmin) -> float:
    """The distance from `start` within which the slowest or the fastest solution decays exponentially, or 0."""
    model, reaches = state.model, list[float]()
    with np.errstate(all="ignore"):
        values = _far_values(state, axis, side) if far else None
        for term in model.equations:
            line = _ray(state, term, axis, start + (2 * side - 1) * DISTANCES)
            sizes = np.zeros((1 + max((jet.orders[axis] for jet in line.jets), default=0), len(DISTANCES)))
            for jet, row in zip(
                line.jets, state.probe.run(line.slopes, line.sites, _given(state, line, values)), strict=True
            ):
                rates = [
                    1.0 if a == axis else 0.0 if c.infinite and not c.time else state.rates[jet.field, a]
                    for a, c in enumerate(model.coordinates)
                ]
                quick = _TIME_RATE ** jet.orders[model.time] if model.time not in (None, axis) else 1.0
                sizes[jet.orders[axis]] += (
                    np.abs(row) * state.scale[jet.field] * np.prod(np.power(rates, jet.orders)) * quick
                )
            orders = np.flatnonzero(np.nanmax(np.nan_to_num(sizes), axis=1) > 0)
            if len(orders) > 1:
                # The ends of the Newton polygon give the slowest and the fastest root of the characteristic equation.
                end, *others = orders if pick is np.fmin else orders[::-1]
                rate = pick.reduce([(sizes[end] / sizes[k]) ** (1 / (k - end)) for k in others])
                excess = np.nan_to_num(np.maximum(rate * DISTANCES - _POWER, 0.0), posinf=_EFOLDS / 2)
                folds = np.cumsum(excess) * math.log(DISTANCES[1] / DISTANCES[0])
                if folds[-1] > _EFOLDS:
                    reaches.append(float(np.exp(np.interp(_EFOLDS, folds, np.log(DISTANCES)))))
    return (max if pick is np.fmin else min)(reaches, default=0.0)


def _with_tails(state: StandIn, axis: int, c: Coordinate) -> Coordinate:
    tails = [
        _TAIL * (c.high - c.low) if end is not None and end.is_infinite and _is_algebraic(state, axis, side, c) else 0.0
        for side, end in enumerate(c.ends)
    ]
    return (
        replace(c, tails=(tails[0], tails[1]))
        if any(tails) and has_tails(state.model, axis) and not state.model.spectrum
        else c
    )


def has_tails(model: Model, axis: int) -> bool:
    """Whether the map may have tails: it is only twice differentiable where they join the window.

    Bound states decay exponentially, and need none.
    """
    return not model.spectrum and all(jet.orders[axis] <= 3 for term in model.equations for jet in jets(term.residual))


def _is_algebraic(state: StandIn, axis: int, side: int, c: Coordinate) -> bool:
    """Whether the equations at rest have no decay length, or a source or an initial state falls off as a power."""
    model, end = state.model, (c.low, c.high)[side]
    if not _reach(state, axis, side, end, far=True):
        return True
    positions = end + (2 * side - 1) * (c.high - c.low) * np.array([0.0, 2.0, 8.0, 26.0])
    with np.errstate(all="ignore"):
        for term in (term for term in (*model.equations, *model.conditions) if axis not in dict(term.place.pinned)):
            line = _ray(state, term, axis, positions)
            rest = {
                symbol: 0 * value if symbol.name.startswith("@") else value
                for symbol, value in _given(state, line, {}).items()
            }
            steps = np.abs(np.diff(state.probe.run(line.value, line.sites, rest)[0]))
            if 1e-4 < steps[2] / steps[1] < 0.9 and 1e-4 < steps[1] / steps[0] < 0.9:
                return True
    return False


def _with_guesses(model: Model, marked: Mapping[int, tuple[float, float]]) -> Model:
    """An end that is a field or an unknown is expected at its window's end, and keeps the readings inside."""
    fields, unknowns = list(model.fields), list(model.unknowns)
    for axis, c in enumerate(model.coordinates):
        for side, (end, at) in enumerate(zip(c.ends, (c.low, c.high), strict=True)):
            for index, unknown in enumerate(unknowns):
                if end == unknown.symbol and c.ends[1 - side] is None:
                    low, high = marked[axis]
                    low, high = (
                        (low, high) if unknown.guess is None or not low < unknown.guess < high else (c.high, c.low)
                    )
                    least, most = (
                        (max(unknown.low, high), unknown.high) if side else (unknown.low, min(unknown.high, low))
                    )
                    inside = unknown.guess is None and unknown.low < at < unknown.high
                    unknowns[index] = replace(
                        unknown, low=least, high=most, guess=float(at) if inside else unknown.guess
                    )
            for jet in jets(end) if end is not None and end.is_Symbol else ():
                if fields[jet.field].guess is None:
                    fields[jet.field] = replace(fields[jet.field], guess=rounded(at))
    return replace(model, fields=tuple(fields), unknowns=tuple(unknowns))
