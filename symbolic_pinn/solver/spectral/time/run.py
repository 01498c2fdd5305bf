"""A finished integration and what is measured on it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.result import SolvedFields
from symbolic_pinn.solver.spectral.scheme import noise_shares
from symbolic_pinn.solver.spectral.time.integrate import Integrator
from symbolic_pinn.solver.spectral.time.system import Step

_SAMPLED = 6  # of a run's systems, in which growth is measured where they are many


@dataclass(frozen=True, eq=False)
class Run:
    """A finished integration, as an approximation."""

    integrator: Integrator

    @property
    def setting(self) -> ParameterValues:
        return self.integrator.setting

    @property
    def steps(self) -> list[Step]:
        return self.integrator.steps

    @property
    def trouble(self) -> str:
        return self.integrator.trouble

    @property
    def reach(self) -> float:
        return min(self.integrator.reach, 1 - 1e-16 * bool(self.trouble))

    @property
    def losses(self) -> Mapping[str, float]:
        return {"pde": self.score**2}

    def fields(self) -> SolvedFields:
        return self._fields

    @cached_property
    def _fields(self) -> SolvedFields:
        return self.integrator.fields()

    @cached_property
    def shares(self) -> np.ndarray:
        """Each step's share of the span."""
        return np.array([abs(step.end - step.start) for step in self.steps]) / self.integrator.span

    @cached_property
    def score(self) -> float:
        return math.sqrt(self.shares @ np.array([step.error for step in self.steps]) ** 2)

    @property
    def noise(self) -> np.ndarray:
        """The spread below which a field that should vanish is only the others' error."""
        form = self.integrator.system.form
        if len(form.coordinates) == 1:
            return 1e-13 * form.scales.field_scale
        passed_on = self.score * (self.moments[1] > self.score * form.scales.field_scale).any()
        return noise_shares(form.scales, passed_on) * form.scales.field_scale

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each field's mean and standard deviation."""
        means, squares = [], []
        for step in self.steps:
            unknowns = step.system.unknowns
            means.append(mean := unknowns.totals(unknowns.unit * step.modes[0]))
            about = (step.modes[0] - mean[unknowns.field] * unknowns.unit) ** 2 + (step.modes[1:] ** 2).sum(axis=0)
            squares.append(unknowns.totals(about))
        mean = self.shares @ means
        return mean, np.sqrt(self.shares @ (np.array(squares) + (np.array(means) - mean) ** 2))

    @cached_property
    def growth(self) -> np.ndarray:
        """The logarithm of the factor by which a perturbation may grow in each step."""
        edges, tableau = np.array([step[:2] for step in self.steps]).T, self.integrator.tableau
        lengths, changes = edges[1] - edges[0], [a.system is not b.system for a, b in pairwise(self.steps)]
        times, rates = edges[0] + tableau.nodes[tableau.stages // 2] * lengths, np.full(len(lengths), np.nan)
        groups = [slice(*pair) for pair in pairwise([0, *np.flatnonzero(changes) + 1, len(lengths)])]
        if len(groups) > 2 * _SAMPLED:  # some evenly in number, and some evenly in time
            ends = np.cumsum(self.shares)[[group.stop - 1 for group in groups]]
            spread = (np.arange(_SAMPLED) + 0.5) / _SAMPLED
            groups = [
                groups[i] for i in np.union1d(ends.searchsorted(spread * ends[-1]), (spread * len(groups)).astype(int))
            ]
        for group in groups:
            states = np.stack([step.middle for step in self.steps[group]], axis=1)
            rates[group] = self.integrator.growth(group, times[group], states, 1 / lengths[group])
        known = np.flatnonzero(~np.isnan(rates))
        return rates[known[known.searchsorted(np.arange(len(rates))).clip(max=len(known) - 1)]] * abs(lengths)
