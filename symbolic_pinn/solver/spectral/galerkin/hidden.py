"""What narrow bands of the fields' values hide between the points of a space, and between the stages of a step."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues, Values
from symbolic_pinn.solver.spectral.galerkin.operator import GalerkinOperator
from symbolic_pinn.solver.spectral.galerkin.relays import RelayIntegrator
from symbolic_pinn.solver.spectral.galerkin.sampling import Components, Sample
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.hidden import HiddenTerms
from symbolic_pinn.solver.spectral.time import dense

_SHARE = 0.1  # of the target, for what a step may miss
_ABRUPT, _AT_REST = 3.0, 1e5  # factors on a speed; a field at rest counts as slower by the second
_WITHIN = 1e-6  # of a step: its start, past any jump in time there


@lru_cache(maxsize=16)
def terms_of(weak: WeakForm) -> HiddenTerms:
    return HiddenTerms(weak.form, weak.stated.exprs)


def in_space(operator: GalerkinOperator, y: np.ndarray, setting: ParameterValues) -> np.ndarray:
    """Each element's part of what a steady state hides, as a share of the equations' size."""
    inside, bound = operator.space.inside, _bound(operator, np.zeros(1), y[None, None], setting)
    return terms_of(operator.weak).missed_in_space(setting, bound, inside.weights, inside.elements)


class WatchfulIntegrator(RelayIntegrator):
    """Refuses a step in which the fields pass through a band between two stages, or skip a part of a latent heat.

    Within a peak of a capacity, a small error in a field is a large one in what is conserved.
    """

    def _begin(self) -> None:
        self._terms = terms_of(self.system.weak)
        self._sizes = np.full(len(self._terms.kernel), np.inf)  # the least that each equation's has been
        self._contrast = 1.0  # of the capacities in the last attempt, over their least
        super()._begin()

    def _solve(self, end: float, tolerance: np.ndarray) -> tuple[float, np.ndarray | None]:
        return super()._solve(end, tolerance / self._contrast)

    def _admits(self, end: float, jets: np.ndarray) -> bool:
        nodes, terms, weights = np.append(0.0, self.tableau.nodes), self._terms, self.system.space.inside.weights
        bound, count, length = self._samples(end, jets), len(weights), abs(end - self.time)
        first, allowed = np.arange(self.tableau.stages * count), _SHARE * self.control.accuracy.target
        suspect = (
            np.broadcast_to(terms.suspects(bound, first, first + count), len(first)).reshape(-1, count).any(axis=1)
        )
        if not (suspect.any() or terms.capacities):
            return super()._admits(end, jets)
        self.stages.work += 2 * self.system.work
        sizes, shares = terms.sizes(self.setting, bound, len(nodes) * count), weights / weights.sum()
        least = np.median(sizes := sizes.reshape(-1, len(nodes), count), axis=2).min(axis=1)
        self._sizes = np.where(least > 0, np.minimum(self._sizes, least), self._sizes)
        self._contrast = float(((sizes @ shares).max(axis=1) / self._sizes)[terms.capacities].max(initial=1.0))
        missed = terms.missed(self.setting, bound, first, first + count).reshape(len(sizes), -1, count) @ shares
        hidden = np.cumsum((missed / self._sizes[:, None]).max(axis=0) * np.diff(nodes))
        if hidden[-1] > allowed:
            self.length = length * nodes[max(int(hidden.searchsorted(allowed)), 1)]
            return False
        lost = float(self._jolts(jets) * suspect @ np.diff(nodes))
        if terms.capacities and not self.past:
            lost = max(lost, self._imbalance(end, jets))
        if (excess := lost * length / self.span / allowed) > 1:
            self.length = length * self.control.rejected(excess)
            return False
        return super()._admits(end, jets)

    def _samples(self, end: float, jets: np.ndarray) -> Values:
        """What the equations read at the step's start and stages."""
        start, values = jets[:, 0].copy(), self.state.values
        carried = np.arange(len(values))[:, None] < self.system.unknowns.order
        start[: len(values)] = np.where(carried, values, start[: len(values)])
        times = np.append(self.time + _WITHIN * (end - self.time), self.tableau.times(self.time, end))
        return _bound(self.system.operator, times, np.hstack([start[:, None], jets]), self.setting)

    def _jolts(self, jets: np.ndarray) -> np.ndarray:
        """By what factor a field's speed changes up to each stage, if abruptly.

        A field that is a little too far on within a slow band leaves it much too soon.
        """
        unknowns, before = self.system.unknowns, jets[1, 0] if self.time == self._since else self.state.values[1]
        speeds = np.sqrt([unknowns.totals(rates**2 * (unknowns.order > 0)) for rates in (before, *jets[1])])
        slower, faster = np.sort([speeds[:-1], speeds[1:]], axis=0)
        factors = (faster / (slower + faster / _AT_REST + 1e-300)).max(axis=1)
        return factors * (factors > _ABRUPT)

    def _imbalance(self, end: float, jets: np.ndarray) -> float:
        """The mean over the step of the dense output's residual, summed over space, beside the equations' size."""
        system, nodes, rows = self.system, self.tableau.nodes, self._terms.capacities
        shares = np.append(_WITHIN, (nodes[1:] + nodes[:-1]) / 2)
        modes = dense.modes_of(self.tableau, system.unknowns.order, self.state.values, jets)
        states = dense.values_at(shares, self.tableau.stages + 1) @ modes
        residual = system.residual(self.time + shares * (end - self.time), states, self.setting)
        totals = (
            residual[:, : system.operator.distributed].reshape(-1, *system.operator.shape)[:, :, rows, 0].sum(axis=1)
        )
        return float((np.diff(nodes, prepend=0.0) @ abs(totals) / self._sizes[rows]).max() / system.space.volumes.sum())


def _bound(operator: GalerkinOperator, times: np.ndarray, states: np.ndarray, setting: ParameterValues) -> Values:
    """What the equations read, at all points for one time after another."""
    stated, inside = operator.weak.stated, operator.space.inside
    wanted = Components(list(stated.components))
    sample = Sample(operator.space, operator.weak.fields, states, operator.inputs(times, setting), wanted)

    def flat(values: Any) -> Any:
        return np.broadcast_to(values, (len(times), inside.size)).ravel() if np.ndim(values) else values

    bound = sample.bound(stated, operator.site, operator.jets(sample, inside, stated))
    return {symbol: flat(bound[symbol]) for symbol in stated.program.inputs}
