"""A finished integration and what is measured on it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.space.solution import GalerkinFields
from symbolic_pinn.solver.spectral.time.integrate import Integrator, Step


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

    def fields(self) -> GalerkinFields:
        return self._fields

    @cached_property
    def _fields(self) -> GalerkinFields:
        return self.integrator.fields()

    @cached_property
    def shares(self) -> np.ndarray:
        """Each step's share of the span."""
        return np.array([abs(step.end - step.start) for step in self.steps]) / self.integrator.span

    @cached_property
    def score(self) -> float:
        return math.sqrt(self.shares @ np.array([step.error for step in self.steps]) ** 2)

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
        found, done = [], 0
        for _, members in groupby(self.steps, key=lambda step: id(step.system)):
            steps = list(members)
            starts, ends = np.array([step[:2] for step in steps]).T
            tableau, states = self.integrator.tableau, np.stack([step.middle for step in steps], axis=1)
            times = starts + tableau.nodes[tableau.stages // 2] * (ends - starts)
            own, done = slice(done, done + len(steps)), done + len(steps)
            found.append(self.integrator.growth(own, times, states, 1 / (ends - starts)) * abs(ends - starts))
        return np.concatenate(found)
