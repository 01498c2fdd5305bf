"""The readings of each observed expression, with the fit's value and the noise at each."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.ir.likelihood import LEVEL, MEAN, SCALE, SHAPE, Likelihood
from symbolic_pinn.output.labels import labelled, shown_unit
from symbolic_pinn.output.pictures import canvas, panels
from symbolic_pinn.output.result import Result
from symbolic_pinn.symbolic.expr.atoms import output
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Observation

_MOST_MARKS = 4000
_MARKS_EACH = 100  # for each experiment, which has a panel of its own


@dataclass(frozen=True, eq=False)
class Observed:
    """Readings of `log(C)` are shown as those of `C` on a logarithmic axis; `subject` is then `C`."""

    result: Result
    observations: Sequence[Observation]

    @cached_property
    def panel(self) -> panels.Panel:
        return panels.of_formula(self.result, self.observations[0].label, self.observations[0].expr)

    @cached_property
    def _logarithm(self) -> tuple[str, sympy.Expr, float] | None:
        """The name and the argument of the logarithm that is observed, and its factor."""
        expr, named = self.panel.expr, re.fullmatch(r"(?:log|ln|log10)\s*\((.*)\)", self.panel.name)
        factor, core = expr.as_independent(*expr.free_symbols, as_Add=False)
        return (named[1], core.args[0], float(factor)) if named and isinstance(core, sympy.log) else None

    @property
    def logarithmic(self) -> bool:
        return self._logarithm is not None

    @property
    def subject(self) -> sympy.Expr:
        return self._logarithm[1] if self._logarithm else self.panel.expr

    @property
    def name(self) -> str:
        return self._logarithm[0] if self._logarithm else self.panel.name

    @property
    def title(self) -> str:
        return labelled(self.name, shown_unit(self.result.model, self.name).text)

    def shown(self, values: Any) -> np.ndarray:
        """Values of the observed expression, as its axis has them."""
        with np.errstate(over="ignore"):
            values = np.exp(values / self._logarithm[2]) if self._logarithm else values
        return shown_unit(self.result.model, self.name).from_si(values)

    @cached_property
    def _taken(self) -> list[Observation]:
        """As many of the readings as a picture can show."""
        experiments = math.prod(len(c.values) or 1 for c in self.result.model.coordinates)
        share = max(_MOST_MARKS, _MARKS_EACH * experiments) / sum(len(each.values) for each in self.observations)
        return [
            each.take(canvas.thinned(len(each.values), 1 + int(share * len(each.values)))) for each in self.observations
        ]

    @cached_property
    def points(self) -> np.ndarray:
        return np.concatenate([each.points for each in self._taken])

    @cached_property
    def values(self) -> np.ndarray:
        return np.concatenate([each.values for each in self._taken])

    @cached_property
    def fitted(self) -> np.ndarray:
        return self.result.columns([self.panel.expr], self.points)[:, 0]

    @cached_property
    def noise(self) -> np.ndarray:
        """Each reading's standard deviation, or the scale of Student's distribution. NaN where nothing was fitted."""
        return np.concatenate([self._noise(each) for each in self._taken])

    @property
    def stated(self) -> bool:
        """Whether the text says how large each reading's noise is."""
        return all(LEVEL not in Likelihood.of(each).parameters.values() for each in self._taken)

    def _noise(self, observation: Observation) -> np.ndarray:
        likelihood, fit = Likelihood.of(observation), self.result.outcome.fit
        given = likelihood.parameters
        counted = given[MEAN] + given[MEAN] ** 2 / given[SHAPE] if SHAPE in given else given[MEAN]
        spread = given[SCALE] if SCALE in given else sympy.sqrt(abs(counted))
        outputs = self.result.columns(observation.outputs, observation.points).T
        values = {output(index): column for index, column in enumerate(outputs)} | likelihood.columns
        values[LEVEL] = np.float64(fit.noise.get(observation.label, np.nan) if fit else np.nan)
        return np.broadcast_to(Program([spread])(values)[0], observation.values.shape)


def observed(result: Result) -> list[Observed]:
    groups: dict[str, list[Observation]] = {}
    for observation in result.model.observations:
        groups.setdefault(observation.label, []).append(observation)
    return [Observed(result, group) for group in groups.values()]
