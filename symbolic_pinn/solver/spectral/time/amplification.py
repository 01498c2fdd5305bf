"""What two runs of an ODE would miss alike: rounding that is amplified, and small oscillations that are pumped up."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.time.growth import roots
from symbolic_pinn.solver.spectral.time.ode import OdeSystem

_ULP = np.finfo(float).eps
_UNFOLLOWED, _SEED = 1e-125, 1e-110  # a field below the first is lost to the step control, and may be the second
_MOST_STEPS = 3000  # that the check spends on oscillations which the first run stepped over
_EIGEN_WORK = 1e6  # the cubes of the sizes of all eigenproblems for frequencies
_UNDAMPED = 0.3  # an oscillation whose decay is below this share of its frequency may be pumped up


class Disturbance:
    """Makes the checking run differ where rounding, or a step over many periods, would decide both runs.

    `phases` holds times, and the angle through which the fastest lasting oscillation has turned by each.
    """

    def __init__(self, shaken: bool, phases: tuple[np.ndarray, np.ndarray] | None) -> None:
        self._shaken, self._phases, self._rng = shaken, phases, np.random.default_rng(0)
        self._moved: np.ndarray | bool = False

    def longest(self, time: float, sign: float, stages: int) -> float:
        if self._phases is None:
            return math.inf
        times, angles = self._phases
        reached = np.interp(sign * time, sign * times, angles) + stages / 2
        return abs(np.interp(reached, angles, times) - time) if reached < angles[-1] else math.inf

    def shaken(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """The state after a step, with a rounding error of its own. Values that only events change stay exact."""
        if not self._shaken:
            return after
        self._moved = self._moved | (after[0] != before[0])
        found = after * (1 + _ULP * self._moved * self._rng.choice([-1.0, 1.0], after.shape))
        sizes = np.abs(found[0])
        regrowing = self._moved & (sizes < _UNFOLLOWED) & (sizes >= np.abs(before[0]))
        found[0] = np.where(regrowing, _SEED, found[0])
        return found


def phases_of(
    system: OdeSystem, edges: np.ndarray, states: Sequence[np.ndarray], setting: ParameterValues, stages: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """For a run's step edges and middle states; None where nothing oscillates, or where following costs too much."""
    lengths, size = np.diff(edges), system.order * len(system.unknowns.field)
    if system.constant or size < 2 or len(states[0]) > system.order + 1:
        return None
    some = np.argsort(-np.abs(lengths))[: 1 + int(_EIGEN_WORK / size**3)]
    middles = np.stack([states[index] for index in some], axis=1)
    pencils = system.jacobians(edges[some] + lengths[some] / 2, middles, setting).swapaxes(0, 1)
    found = roots(pencils * system.form.scales.field_scale, 1 / lengths[some])
    turns = np.full(len(lengths), 1e-9)
    turns[some] += np.abs(lengths[some]) * (np.abs(found.imag) * (-found.real < _UNDAMPED * np.abs(found.imag))).max(
        axis=1
    )
    wanted = stages < turns.sum() < (_MOST_STEPS + len(lengths)) * stages / 2
    return (edges, np.append(0.0, np.cumsum(turns))) if wanted else None


def amplified(name: str, time: str, horizon: float, tol: float) -> str:
    return (
        f"errors grow with time, as they do in a chaotic or unstable system, and that of {name} passes tol = {tol:g} "
        f"near {time} = {horizon:.3g}. The solution holds before that: end the time span there."
    )
