"""What a problem may not do with its parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from symbolic_pinn.errors import CompileError, DataError
from symbolic_pinn.symbolic.expr.nodes import facts, jets
from symbolic_pinn.symbolic.families.points import combination_of, combinations, described, listed_axes
from symbolic_pinn.symbolic.families.rewriting import expressions
from symbolic_pinn.symbolic.model import Model

_SMOOTHLY = "list its values in braces, or smooth the jump, as in `(1 + tanh((x - a)/width))/2`"


def check(model: Model, readings: bool = True) -> None:
    for statement in (*model.equations, *model.conditions, *model.observations, *model.integrals):
        for cause, fix in _faults(model, statement):
            raise CompileError(cause, getattr(statement, "span", None), fix)
    for term in model.equations:
        for switch in facts(term.residual).switches:
            moved_by = set(listed_axes(model)) & model.scope.parameters_of(switch)
            if moved_by and not jets(switch) and model.scope.axes_of(switch) & set(model.space):
                raise CompileError("a parameter moves an interface", term.span, _SMOOTHLY)
    axes_of = {unknown.name: set(unknown.axes) for unknown in model.unknowns}
    for unknown in model.unknowns:
        for bound in (name for name in (unknown.above, unknown.below) if name and axes_of[name] - set(unknown.axes)):
            cause = f"`{bound}` differs between experiments that share `{unknown.name}`, so it cannot be its bound"
            raise CompileError(cause, unknown.span, f"state the ordering on the line of `{bound}`")
    if readings and model.observations:
        _check_measured(model)


def _faults(model: Model, statement: Any) -> Iterator[tuple[str, str]]:
    for expr in expressions(statement):
        for jet in jets(expr):
            for axis in model.parameters:
                name = model.coordinates[axis].name
                if jet.orders[axis] or axis in dict(jet.pinned):
                    cause = f"this ties together the solutions for different values of the parameter `{name}`"
                    yield cause, f"make it a coordinate, as in `{name} in [0, 1]`; a sensitivity is for `evaluate`"
        for name in sorted(symbol.name for symbol in facts(expr).symbols if symbol.name.endswith(")")):
            fix = "each experiment sees its own value; fix one as in `g = 1 if run == 1 else gain`"
            yield f"`{name}` names the unknown of one experiment", fix


def _check_measured(model: Model) -> None:
    """Every listed value has a reading, and so has every experiment with an unknown of its own."""
    points = np.concatenate([each.points for each in model.observations])
    for axes in dict.fromkeys([*((axis,) for axis in listed_axes(model)), *(u.axes for u in model.unknowns if u.axes)]):
        listed = [model.coordinates[axis] for axis in axes]
        wanted = combinations(listed)
        absent = np.setdiff1d(np.arange(len(wanted)), combination_of(listed, points[:, axes]))
        if len(absent):
            origins = " or ".join(dict.fromkeys(each.origin for each in model.observations))
            cause = f"no row of {origins} has a reading for {described(listed, wanted[absent[0]])}"
            fix = "check the filter, or drop that value from the list; `values(...)` takes a filter too"
            raise DataError(cause + f", nor for {len(absent) - 1} more" * (len(absent) > 1), listed[0].span, fix)
