"""The stage equations of one step, solved by Newton's method, and their sensitivities by the same linear solver."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from symbolic_pinn.solver.kernels import ParameterValues
from symbolic_pinn.solver.spectral.linalg.anderson import Anderson
from symbolic_pinn.solver.spectral.time.radau import Tableau
from symbolic_pinn.solver.spectral.time.system import Iterative, SemiDiscrete, StageSolver
from symbolic_pinn.solver.spectral.undefined import Undefined

_MOST_NEWTON = 9  # iterations with an exact solver; a shorter step is cheaper than more
_MOST_INEXACT = 30  # with an approximate one, which even a linear system needs several of
_SMALL = 0.25  # of the tolerance: a first correction below this needs no second
_STAGNANT = 30.0  # a correction that has stopped falling is rounding error if it is within this many tolerances
_EASY = 0.3  # the contraction that steps are lengthened towards
_ULP = 2 * np.finfo(float).eps
_SENSITIVITY = 1e-5  # the relative accuracy of sensitivities, which only steer a fit and size its errors


class Stages:
    """Solves step after step of one system, and keeps its linear solver for as long as that serves."""

    def __init__(self, system: SemiDiscrete, setting: ParameterValues, tableau: Tableau) -> None:
        self.system, self.setting, self.tableau = system, setting, tableau
        self.order = int(system.unknowns.order.max())
        self.work = 0.0
        self.emphasis: np.ndarray | float = 1.0  # on each entry's error
        self._rate = 0.0  # the mean contraction of the last iteration with a fresh, inexact Jacobian
        self.undefined: Undefined | None = None  # the last term that a trial found not finite
        self.restarted = True  # the state's highest derivatives are no guide to the next step
        self.guess: tuple[float, np.ndarray] | None = None  # the end and the jets of this step on a coarser system
        self.leaps = 0  # how often a jump in the residual may make an iteration begin anew
        self._solver: StageSolver | None = None
        # A Jacobian is kept until the iterations beyond the fewest that it needed add up to the cost of a new one.
        self._iterations, self._fewest, self._wasted, self._contraction = 0, 0, 0.0, 0.0

    def solve(self, start: float, end: float, state: np.ndarray, tolerance: np.ndarray) -> np.ndarray | None:
        """The jets at the stages, to within each field's `tolerance`; None where the iteration fails."""
        system, setting, length = self.system, self.setting, end - start
        times, unknowns = self.tableau.times(start, end), system.unknowns
        # A nonlinear iteration must settle in small elements too.
        weights = (
            unknowns.share ** (0.5 if system.linear else 0.3)
            / math.sqrt(self.tableau.stages)
            / tolerance[unknowns.field]
            * self.emphasis
        )
        kept = self._solver if self._solver and (system.constant or self._wasted <= self._solver.cost) else None
        old = kept and kept.for_length(length)
        for solver in (old, None) if old and not system.constant else (old,):
            guess, self.guess = self.guess, None
            jets = guess[1] if guess and guess[0] == end else self._extended(state, length, self.restarted)
            self._solver = solver
            if self._iterate(
                lambda jets: system.residual(times, jets, setting),
                lambda jets: system.stage_solver(times, jets, setting, self.tableau, length),
                jets,
                length,
                weights,
                system.constant or (system.linear and solver is None),
            ):
                self._fewest = min(self._fewest, self._iterations) if solver else self._iterations
                self._wasted = (self._wasted + self._iterations - self._fewest) if solver else 0.0
                self.restarted, self._rate = False, 0.0 if solver or system.linear else self._contraction
                return jets
            self._wasted, self.restarted = math.inf, True
        self.undefined = system.undefined(times, jets, setting) or self.undefined
        return None

    @property
    def headroom(self) -> float:
        """The factor on the last step up to which its iteration is likely to converge still."""
        return max(_EASY / self._rate, 1.0) if self._rate else math.inf

    def sensitivities(self, start: float, end: float, jets: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The derivatives of a solved step's jets by the parameters, from those of the state before it."""
        system, setting, length = self.system, self.setting, end - start
        times, unknowns = self.tableau.times(start, end), system.unknowns
        assert self._solver
        if self._solver.disposable and not system.linear:
            self._solver = system.stage_solver(times, jets, setting, self.tableau, length)
        found = self._extended(state, length, still=True)
        sizes = np.sqrt(unknowns.totals(jets[0].var(axis=0) + jets[0, -1] ** 2)) + np.finfo(float).tiny ** 0.25
        weights = (
            np.sqrt(unknowns.share) / sizes[unknowns.field] * setting.layout.sizes(setting.parameters)[:, None, None]
        )
        direct = system.constant or self._solver.disposable
        self._iterate(system.tangent(times, jets, setting), None, found, length, weights, direct, _SENSITIVITY)
        return found

    def noise(self, times: np.ndarray, jets: np.ndarray) -> np.ndarray:
        """How far rounding errors in the jets move each field in the step just solved."""
        assert self._solver
        shaken = jets * (1 + _ULP * np.random.default_rng(0).normal(size=jets.shape))
        change = self.system.residual(times, shaken, self.setting) - self.system.residual(times, jets, self.setting)
        return np.sqrt(self.system.unknowns.totals((self._solver(change) ** 2).mean(axis=0)))

    def _extended(self, state: np.ndarray, length: float, still: bool) -> np.ndarray:
        """Jets that continue a state with its highest derivatives held, or with `still` at zero.

        Integrating down from them, and correcting by increments, keeps rounding errors out of high derivatives.
        """
        orders, jets = self.system.unknowns.order, np.repeat(state[..., None, :], self.tableau.stages, axis=-2)
        for order in range(self.order, 0, -1):
            if still:
                jets[order] *= orders != order
            jets[order - 1] += (length * self.tableau.integral) @ (jets[order] * (orders >= order))
        return jets

    def _iterate(
        self,
        residual: Callable[[np.ndarray], np.ndarray],
        linearise: Callable[[np.ndarray], StageSolver] | None,
        jets: np.ndarray,
        length: float,
        weights: np.ndarray,
        linear: bool,
        relative: float = 0.0,
    ) -> bool:
        """Corrects the jets in place until the weighted correction is below 1, or `relative` to the jets' own size."""
        powers, mixing, sizes = self.tableau.powers(length, self.order), Anderson(weights), list[float]()
        powers = powers if jets.ndim == 3 else powers[:, None]
        leaps = self.leaps
        while True:
            self.work, self._iterations = self.work + self.system.work, len(sizes) + 1
            if not np.isfinite(found := residual(jets)).all():
                return False
            if linearise and (self._solver is None or (self._solver.disposable and not linear)):
                self._solver = linearise(jets)
            assert (solver := self._solver)
            correction = -(
                solver.within(found, weights) if isinstance(solver, Iterative) and not relative else solver(found)
            )
            size = float(np.linalg.norm(correction * weights))
            if not math.isfinite(size):
                return False
            if leaps and sizes and not relative and size > _EASY * sizes[-1]:
                leaps, mixing, sizes = leaps - 1, Anderson(weights), []
            jets += powers @ (correction if solver.disposable else mixing(correction))
            if (linear and solver.exact) or not size:
                return True
            sizes.append(size / (relative * np.linalg.norm(jets[0] * weights) + 1e-300) if relative else size)
            if (verdict := self._verdict(sizes, _MOST_NEWTON if solver.disposable else _MOST_INEXACT)) is not None:
                return verdict

    def _verdict(self, sizes: list[float], most: int) -> bool | None:
        """Whether the iteration has converged or failed, by the contraction of its corrections; None if neither."""
        if len(sizes) == 1:
            self._contraction = 0.0
            return True if sizes[0] < _SMALL and self.order < 2 and not self.leaps else None
        rate = sizes[-1] / sizes[-2]
        mean = self._contraction = (sizes[-1] / sizes[0]) ** (1 / (len(sizes) - 1))
        if sizes[-1] * min(2 * max(rate, mean), 1.0) <= 1 or (rate > 0.5 and sizes[-1] < _STAGNANT):
            return True
        hopeless = len(sizes) > 3 and sizes[-1] * min(rate, mean, 1.0) ** (2 * (most - len(sizes))) > 1
        return False if hopeless or len(sizes) >= most or mean > 10 else None
