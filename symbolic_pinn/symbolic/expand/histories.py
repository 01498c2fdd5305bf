"""History lines, as in `y = 0.1 before t = 0`, and the initial conditions that they imply."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import sympy

from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expand import values
from symbolic_pinn.symbolic.expand.expansion import Expander
from symbolic_pinn.symbolic.expand.scope import Scope, located
from symbolic_pinn.symbolic.expand.tensors import matched
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, jet_of, jets_in
from symbolic_pinn.symbolic.expr.complexes import split
from symbolic_pinn.symbolic.expr.nodes import Over, find, has, jets
from symbolic_pinn.symbolic.memory import history_of, time_orders
from symbolic_pinn.symbolic.model import Field, History, Model, Place, Term, UnknownFunction
from symbolic_pinn.syntax import tree

Finish = Callable[[sympy.Expr, Place], sympy.Expr]


def assignments(expand: Expander, left: tree.Node, right: tree.Node) -> Iterator[tuple[Jet | None, sympy.Expr]]:
    """Each real component of the left side, if it is a field or a derivative of one, with that of the right side."""
    sides = matched(expand.scope.frame, [expand(left), expand(right)], "the two sides are")
    targets, exprs = ([half for part in values.components(side) for half in split(part)] for side in sides)
    for target, expr in zip(targets, exprs, strict=True):
        if target != 0 or expr != 0:
            jet = jet_of(target) if target.is_Symbol else None
            yield (None if jet is None or jet.pinned else jet), expr


def read_histories(scope: Scope, fields: Sequence[Field], finish: Finish) -> tuple[Field, ...]:
    """The fields with their histories."""
    found, expand = list(fields), Expander(scope)
    for line in scope.names.lines(tree.HistoryLine):
        with located(line.span):
            start = _start(expand, line)
            for jet, expr in assignments(expand, line.left, line.right):
                if jet is None or any(jet.orders) or scope.time not in found[jet.field].axes:
                    fix = "write `y = ... before t = 0` for a field y; its derivatives follow from that"
                    raise CompileError("the left side is not a field that can have this history", line.left.span, fix)
                field = found[jet.field]
                if field.history:
                    raise CompileError(f"`{field.name}` already has a history", fix="keep one")
                with located(line.right.span):
                    _check_value(scope, field, expr)
                found[jet.field] = replace(field, history=History(finish(expr, Place()), start, line.span))
    return tuple(found)


def _start(expand: Expander, line: tree.HistoryLine) -> float:
    scope, subject = expand.scope, line.start.subject
    if scope.time is None:
        raise CompileError("a history needs time", line.start.span, "name it `t`, or declare `x in [0, 1] time`")
    time = scope.coordinates[scope.time]
    fix = f"write `before {time.name} = {0 if math.isnan(time.low) else time.low:g}`"
    if not isinstance(subject, tree.Name) or subject.name != time.name or line.start.value is None:
        raise CompileError("a history ends at an instant", line.start.span, fix)
    start = expand.checked(line.start.value, values.constant, "the end of a history")
    if math.isnan(time.low):
        return start
    if not math.isclose(start, time.low, rel_tol=1e-12):
        cause = f"the history ends at {time.name} = {start:g}, but time starts at {time.low:g}"
        raise CompileError(cause, line.start.span, f"{fix}, or start the interval of {time.name} at {start:g}")
    return time.low


def _check_value(scope: Scope, field: Field, expr: sympy.Expr) -> None:
    if jets(expr) or has(expr, Over) or not scope.axes_of(expr) <= set(field.axes):
        raise CompileError("a history may depend only on the field's coordinates and on unknowns", fix="write it out")
    for call in find(expr, Call):
        if isinstance(function := scope.functions[call.index], UnknownFunction) and scope.time in scope.axes_of(call):
            cause = f"the unknown function `{function.name}` has no values before the start"
            raise CompileError(cause, fix="give the history scalar unknowns, as in `y = a + b*t before t = 0`")


def with_initial_values(model: Model) -> Model:
    """The model in which each history gives the initial values that no condition gives."""
    if (time := model.time) is None or not any(field.history for field in model.fields):
        return model
    orders, added = time_orders(model), []
    for index, field in enumerate(model.fields):
        if not (history := field.history):
            continue
        at_start = (time, history.start)
        stated = [jet for term in model.conditions if at_start in term.place.pinned for jet in jets_in(term.residual)]
        place = Place((at_start,), text=f"at {model.coordinates[time].name} = {history.start:g}")
        jet = Jet(index, (0,) * len(model.coordinates))
        for order in range(orders[index]):
            if not any(other.field == index and other.orders[time] == order for other in stated):
                added.append(Term(jet.symbol - history_of(model, jet), place, "initial", span=history.span))
            jet = jet.raised(time)
    return replace(model, conditions=(*model.conditions, *added))
