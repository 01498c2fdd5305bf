"""A fitted model with other constants, to be solved again with the fit's covariance."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from symbolic_pinn import compiler
from symbolic_pinn.errors import UsageError
from symbolic_pinn.solver.result import SolveResult
from symbolic_pinn.symbolic.model import Model, UnknownFunction, UserFunction
from symbolic_pinn.symbolic.resolve.options import Options
from symbolic_pinn.symbolic.units import units_of


def changed(model: Model, outcome: SolveResult, constants: Mapping[str, Any]) -> tuple[Model, SolveResult]:
    """The model with other constants, and the result as a start for it. An unknown that is set becomes certain."""
    given = Options.given("", None, None, constants, None, None).constants
    layout, fit, parameters = outcome.layout, outcome.fit, outcome.parameters.copy()
    stems = [name.partition("(")[0] for name in layout.names[: layout.shown]]
    for name in given.keys() & set(layout.function_names.values()):
        raise UsageError(f"the fitted function `{name}` cannot be set", fix="define it in a copy of the problem")
    fixed = {entry: _number(model, stem, given[stem]) for entry, stem in enumerate(stems) if stem in given}
    parameters[list(fixed)] = list(fixed.values())
    options = dict(model.source.options)
    options["constants"] = {**options.get("constants", {}), **{k: v for k, v in given.items() if k not in stems}}
    functions = {entry.name: entry.function for entry in model.functions if isinstance(entry, UserFunction)}
    new = compiler.recompile(replace(model.source, options=options), functions)
    if names := {u.name for u in new.unknowns} ^ {u.name for u in model.unknowns}:
        raise UsageError(f"these constants change the unknowns: {', '.join(sorted(names))}", fix="give them numbers")
    _refuse_extension(model, new)
    if fit and given:  # the likelihood was that of the readings under the old constants
        fit = replace(fit.holding(list(fixed), parameters), log_likelihood=math.nan, others=())
    return new, replace(outcome, parameters=parameters, fit=fit)


def _number(model: Model, name: str, text: str) -> float:
    """The value in the unknown's own unit."""
    if (units := units_of(model)) and "[" in text:
        return float(units.in_declared(name, units.value_of(name, text)))
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"the unknown `{name}` can only be set to a number, not {text!r}") from None


def _refuse_extension(old: Model, new: Model) -> None:
    """A fitted function says nothing beyond the range over which it was fitted."""
    arguments = {a: f.name for f in old.functions if isinstance(f, UnknownFunction) for a in f.arguments}
    ranges = {coordinate.name: coordinate for coordinate in new.coordinates}
    for before in old.coordinates:
        after = ranges.get(before.name, before)  # a parameter that is set is no coordinate any more
        if before.symbol in arguments and (after.low < before.low or after.high > before.high):
            raise UsageError(
                f"`{arguments[before.symbol]}` was fitted only for {before.name} in [{before.low:g}, {before.high:g}]",
                fix=f"fit again with the longer range of {before.name}, where its band will show what is not known",
            )
