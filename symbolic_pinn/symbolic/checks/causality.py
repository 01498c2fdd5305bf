"""Checks that delays, memories and events read only what is known, and the bounds that keep a fit so."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sympy

from symbolic_pinn.errors import CompileError, Span
from symbolic_pinn.symbolic import places, printing
from symbolic_pinn.symbolic.checks import table_ranges
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jet_of, jets_in
from symbolic_pinn.symbolic.expr.nodes import facts, find, has
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.memory import affine, past_terms, time_orders
from symbolic_pinn.symbolic.model import FractionalDerivative, LineIntegral, Model, Place, Shifted, Table, Unknown
from symbolic_pinn.symbolic.structure import all_jets
from symbolic_pinn.symbolic.tables import known_functions

_SLACK = 1e-9  # of the span of time
_FIRST_DELAY = 0.05  # where an unknown delay without a guess starts, as a share of the span of time
_MOST_BOUNDED = 4  # unknowns whose bounds are tried in all combinations


def checked(model: Model) -> Model:
    """The model with the bounds that its unknown delays and orders imply."""
    if model.time is None or not (model.integrals or model.events):
        return model
    model = replace(model, unknowns=tuple(_bounded(model, unknown) for unknown in model.unknowns))
    for term in (*model.equations, *model.conditions):
        check_expression(model, term.residual, term.place, term.span)
    for observation in model.observations:
        check_expression(model, observation.expr, observation.points, observation.span)
    for event in model.events:
        for expr in event.parts:
            check_expression(model, expr, Place(), event.span)
    _check_orders(model)
    _check_jumps(model)
    return model


def check_expression(model: Model, expr: sympy.Basic, where: Place | np.ndarray, span: Span | None) -> None:
    """`where` is the place at which the expression is read, or its points."""
    if model.time is None or np.isnan(model.low).any():
        return
    time = model.coordinates[model.time]
    slack = _SLACK * (time.high - time.low)
    for entry in past_terms(model, expr):
        points = _points(model, where) if isinstance(where, Place) else where
        ends = [entry.position] if isinstance(entry, Shifted) else [entry.low, entry.high]
        reached = [_reached(model, end, points) for end in ends]
        for times in (times for times in reached if times is not None):
            _check_ahead(
                model, entry, times - (points[:, model.time] if isinstance(entry, Shifted) else time.high), span
            )
        earliest = min(-math.inf if times is None else times.min(initial=math.inf) for times in reached)
        for jet in all_jets(model, entry.integrand) if earliest < time.low - slack else ():
            _check_history(model, jet, earliest, span)


def _points(model: Model, place: Place) -> np.ndarray:
    """Samples of the place, and their copies at the two ends of time."""
    inner = places.sample(model, place, 256, np.random.default_rng(0)).points
    ends = np.concatenate([inner[:8], inner[:8]])
    ends[:, model.time] = np.repeat([model.low[model.time], model.high[model.time]], len(ends) // 2)
    return np.concatenate([inner, ends[places.selects(model, place, ends)]])


def _reached(model: Model, moment: sympy.Expr, points: np.ndarray) -> np.ndarray | None:
    """(cases, points): the times at each corner of the unknowns' bounds; None where only a solve can tell."""
    program = Program([moment])
    given = {c.symbol: column for c, column in zip(model.coordinates, points.T, strict=True)}
    used = {u.symbol: (u.low, u.high) for u in model.unknowns if u.symbol in program.inputs}
    fitted = not all(isinstance(model.functions[call.index], Table) for call in find(moment, Call))
    if fitted or set(program.inputs) - {*given, *used} or len(used) > _MOST_BOUNDED or np.isinf([*used.values()]).any():
        return None
    cases = (dict(zip(used, map(np.float64, ends), strict=True)) for ends in itertools.product(*used.values()))
    return np.array([program(given | case, known_functions(model))[0] + np.zeros(len(points)) for case in cases])


def _check_ahead(model: Model, entry: Shifted | LineIntegral, lead: np.ndarray, span: Span | None) -> None:
    time = model.coordinates[model.time or 0]
    if not (lead > _SLACK * (time.high - time.low)).any(axis=1).all():  # bounds may allow what a fit will not choose
        return
    if isinstance(entry, LineIntegral):
        cause = f"this integral runs past the end of time, {time.name} = {time.high:g}"
        raise CompileError(cause, span, f"end it at `{time.name}`, or lengthen the interval of {time.name}")
    cause = f"this looks ahead: it reads a field at {printing.text(model, entry.position)}, which is after {time.name}"
    raise CompileError(cause, span, f"a delay is subtracted, as in `y({time.name} - 1)`; a product needs its `*`")


def _check_history(model: Model, jet: Jet, earliest: float, span: Span | None) -> None:
    field, time = model.fields[jet.field], model.coordinates[model.time or 0]
    if model.time not in field.axes or model.time in dict(jet.pinned):
        return
    if field.history is None:
        cause = f"this reads `{field.name}` before {time.name} = {time.low:g}, where it has no history"
        raise CompileError(cause, span, f"add a line such as `{field.name} = 1 before {time.name} = {time.low:g}`")
    if math.isfinite(earliest) and has(field.history.value, Call):
        past = replace(time, low=earliest, high=time.low)
        earlier = replace(model, coordinates=tuple(past if c.time else c for c in model.coordinates))
        table_ranges.check_expression(earlier, field.history.value, Place(), field.history.span)


def _bounded(model: Model, unknown: Unknown) -> Unknown:
    for expr, least, most, usual in _ranges(model):
        if (line := affine(expr)) is None or line[0] != unknown.symbol:
            continue
        _, slope, offset = line
        first, last = sorted((end - offset) / slope + 0.0 for end in (least, most))
        low, high, guess = max(unknown.low, first), min(unknown.high, last), unknown.guess
        if not low < high or (guess is not None and not low <= guess <= high):
            cause = f"`{unknown.name}` must lie in [{first:g}, {last:g}], which its bounds or its guess rule out"
            fix = "a delay is positive and reaches back no further than its history does"
            raise CompileError(cause, unknown.span, fix)
        if guess is None and math.isinf(unknown.high - unknown.low) and low < (usual - offset) / slope < high:
            guess = (usual - offset) / slope
        unknown = replace(unknown, low=low, high=high, guess=guess)
    return unknown


def _ranges(model: Model) -> Iterator[tuple[sympy.Expr, float, float, float]]:
    """Each delay and order, with the least and the greatest value that it may have, and a usual one."""
    time = model.coordinates[model.time or 0]
    for entry in model.integrals:
        if isinstance(entry, FractionalDerivative):
            yield entry.order, entry.whole - 1, entry.whole, entry.whole - 0.5
        elif isinstance(entry, Shifted | LineIntegral) and entry.axis == model.time:
            lag = time.symbol - (entry.position if isinstance(entry, Shifted) else entry.low)
            yield lag, 0.0, _depth(model, entry.integrand), _FIRST_DELAY * (time.high - time.low)


def _depth(model: Model, operand: sympy.Expr) -> float:
    """How far back the tables in the histories of the operand's fields reach."""
    time, depth = model.coordinates[model.time or 0], math.inf
    for history in (model.fields[jet.field].history for jet in all_jets(model, operand)):
        for call in find(history.value, Call) if history and not facts(history.value).switches else ():
            if isinstance(table := model.functions[call.index], Table) and call.arguments == (time.symbol,):
                depth = min(depth, time.low - table.knots[0])
    return depth


def _check_orders(model: Model) -> None:
    """A derivative above the equations' own is less smooth each time that it is fed back."""
    time, orders = model.time or 0, time_orders(model)
    reads = [(part, event.span) for event in model.events for part in event.parts]
    for term in model.equations:
        reads += [(each.integrand, term.span) for each in past_terms(model, term.residual) if isinstance(each, Shifted)]
    for expr, span in reads:
        for jet in (jet for jet in all_jets(model, expr) if jet.orders[time] > orders[jet.field]):
            cause = f"`{printing.text(model, jet.symbol)}` is of a higher order than the equations are"
            raise CompileError(cause, span, "a delay or an event reads derivatives up to that order; write it out")


def _check_jumps(model: Model) -> None:
    """An event sets a state, and the rate of a state that jumps is an impulse, which no memory would hold."""
    time, orders = model.time or 0, time_orders(model)
    for event in model.events:
        for symbol in event.targets:
            if (jet := jet_of(symbol)) and jet.orders[time] >= orders[jet.field]:
                name = printing.text(model, symbol)
                fix = (
                    f"set a derivative below the equation's order; a value that only events change needs `{name}' = 0`"
                )
                raise CompileError(f"the equations decide `{name}`, so an event cannot set it", event.span, fix)
    spans = [event.span for event in model.events] + [load.span for load in model.loads if load.axis == time]
    targets = {jet.field for event in model.events for jet in jets_in(*event.targets)}
    if any(load.axis == time for load in model.loads):
        targets = set(range(len(model.fields)))
    for entry in (entry for term in model.equations for entry in past_terms(model, term.residual)):
        for jet in jets_in(entry.integrand):
            if jet.field in targets and jet.orders[time] >= max(orders[jet.field], 1):
                cause = f"`{model.fields[jet.field].name}` jumps, while a delay or a memory holds its rate"
                raise CompileError(cause, spans[0], "replace the jump by a short, smooth pulse")
