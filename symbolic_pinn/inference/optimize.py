"""A local maximum of the likelihood, by SciPy's trust-region reflective method (Branch, Coleman and Li, 1999)."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symbolic_pinn.inference import linalg
from symbolic_pinn.inference.identifiability import redundant
from symbolic_pinn.inference.likelihood import Point, Prediction, Readings, Weights
from symbolic_pinn.inference.transform import ParameterTransform

Predict = Callable[[np.ndarray, bool], Prediction | None]

ROUGH = 1e-3  # the relative error of a rough prediction
_SETTLED = 0.01  # standard errors that may remain to the optimum
_ROUND = 8  # calls after which the transform is centred anew
_IDLE = 3  # steps in a row that gain next to nothing, after which a descent ends
_KINKED = 6  # ever shorter steps that fail, which show a minimum at a kink, as where a switch passes a reading
_SLIGHT = 3e-3  # of chi-squared: next to nothing, for a rough descent
_LOCAL = 10.0  # a step that promises less than this many units of chi-squared is short enough to measure curvature
_MARGIN = 1e-6  # SciPy's bounds lie this far outside ours, since it cannot start on one


@dataclass
class Forward:
    """The forward model with its clock and a count of its calls. `observe` is told of each point."""

    predict: Predict
    expired: Callable[[], bool]
    observe: Callable[[Point], None] = lambda point: None
    calls: int = 0

    def at(self, p: np.ndarray, readings: Readings, rough: bool) -> Point | None:
        self.calls += 1
        if point := readings.linearise(p, self.predict(p.copy(), rough)):
            self.observe(point)
        return point


class _Iterate(NamedTuple):
    """A point with its quadratic model in the transformed coordinates, the Newton step, and the gain that it promises.

    `unit` is the rise in cost that one standard error brings. `shift` is the step's effect on the predictions, relative
    to the readings' spread.
    """

    x: np.ndarray
    point: Point
    cost: float
    matrix: linalg.Matrix
    offset: np.ndarray
    step: np.ndarray
    gain: float
    unit: float
    shift: float


class _Stop(Exception):
    """Ends SciPy's iteration, whose own tests know neither standard errors nor the forward model's error."""


class Descent:
    """One run downhill from `point`. It moves the parameters `free`; `reweigh` updates the weights at each point."""

    def __init__(
        self,
        forward: Forward,
        readings: Readings,
        point: Point,
        weights: Weights,
        *,
        rough: bool = False,
        free: np.ndarray | None = None,
        reweigh: Callable[[Point, Weights], Weights] | None = None,
    ) -> None:
        self.forward, self.readings, self.weights, self.rough, self.reweigh = forward, readings, weights, rough, reweigh
        self.free = np.ones(len(point.p), dtype=bool) if free is None else free
        self.error = ROUGH if rough else readings.tol
        self.undefined = False  # whether the forward model failed at the last trial
        self._wary = False  # whether a failed step is put down to the forward model's error, where that is possible
        self._radius, self._idle, self._failures = 1.0, 0, 0
        self._centre(point)

    @property
    def point(self) -> Point:
        return self._now.point

    @property
    def cost(self) -> float:
        return self._now.cost

    @property
    def settled(self) -> bool:
        """Whether what remains is lost in the standard errors or in the forward model's error."""
        now = self._now
        if self._failures >= _KINKED and now.gain < now.unit and not self.undefined:
            return True
        return self._finished() or now.gain <= (3 * _SETTLED) ** 2 * now.unit or now.shift <= self.error

    @property
    def aim(self) -> np.ndarray:
        """The parameters after a Newton step."""
        return self._transform.parameters(self._whole(self._now.x + self._now.step))

    @property
    def stalled(self) -> bool:
        """Whether more calls would gain little."""
        return self._finished() or self._idle >= _IDLE or (self._failures >= 4 and not self.undefined)

    def run(self, calls: int) -> Descent:
        last = self.forward.calls + calls
        for wary in (not self.rough, False):
            self._wary = wary
            while not self._stopped() and self.forward.calls < last:
                with suppress(_Stop):
                    self._trust_region(min(_ROUND, last - self.forward.calls))
                if self.rough or self.reweigh or abs(self._now.x).max(initial=0.0) > 1:
                    self._centre(self.point)
            if not self.rough:
                self._polish(last)
            if self.rough or self.settled:
                break
        return self

    def _centre(self, point: Point) -> None:
        if self.reweigh:
            self.weights = self.reweigh(point, self.weights)
        misfit = math.sqrt(point.chi_squared(self.weights))
        matrix = point.system(self.weights)[0]
        self._transform = ParameterTransform(self.readings.layout, point.p, matrix, misfit, self.free)
        self._moving = np.flatnonzero(self.free & ~redundant(self.readings, point))
        self._bounds = self._transform.low[self._moving], self._transform.high[self._moving]
        self._curvature = np.zeros((0, len(self._moving)))
        self._now = self._iterate(np.zeros(len(self._moving)), point)

    def _whole(self, x: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(self.free))
        whole[self._moving] = x
        return whole

    def _iterate(self, x: np.ndarray, point: Point) -> _Iterate:
        transform, moving, readings = self._transform, self._moving, self.readings
        raw, offset = point.system(self.weights)
        jacobian = transform.jacobian(raw, self._whole(x))
        matrix = (jacobian.tocsr() if linalg.is_sparse(jacobian) else jacobian)[:, moving]
        unit = max(point.chi_squared(self.weights) / max(readings.count - readings.layout.flat.sum(), 1), 1.0)
        # No step follows a direction that changes the cost by less than what counts as settled, or a null direction.
        damped = linalg.stack([matrix, self._curvature, self._damping(matrix, _SETTLED * math.sqrt(unit))])
        offset = np.pad(offset, (0, damped.shape[0] - len(offset)))
        gradient = damped.T @ offset
        room = np.where(gradient > 0, x - self._bounds[0], self._bounds[1] - x)
        barrier = linalg.diagonal(np.sqrt(abs(gradient) / np.maximum(room, 1e-14)), matrix)  # Coleman and Li's
        step = linalg.solve_least_squares(linalg.stack([damped, barrier]), -np.pad(offset, (0, len(x))))
        ratios = self.weights.at(point).levels / point.spreads
        heights = [len(part.offset) for part in point.parts]
        change = (matrix @ step)[: sum(heights)] * np.repeat(ratios, heights)
        shift = math.sqrt(change @ change / readings.count)
        return _Iterate(x, point, point.cost(self.weights), damped, offset, step, -gradient @ step, unit, shift)

    def _damping(self, matrix: linalg.Matrix, least: float) -> linalg.Matrix:
        damping = linalg.diagonal(np.full(matrix.shape[1], least), matrix)
        flat = self.readings.layout.flat[self._moving]
        if not linalg.is_sparse(matrix) and flat.sum() > 1 and (null := linalg.null_space(matrix[:, flat])).size:
            null = np.linalg.qr(null)[0]
            damping[np.ix_(flat, flat)] += null @ null.T * linalg.norms(matrix[:, flat], 0).max()
        return damping

    def _finished(self) -> bool:
        now = self._now
        if self.rough:
            return now.gain <= min(0.3 * now.unit, 0.02 * now.point.chi_squared(self.weights)) or self._lost(1.0)
        return (now.gain <= _SETTLED**2 * now.unit and now.shift <= 0.3 * self.error) or self._lost(1e-3)

    def _lost(self, share: float) -> bool:
        """Whether the step moves the predictions by less than a share of their error, and no noise has to move."""
        noises = any(group.likelihood for group in self.readings.groups) and self._now.gain > self._now.unit
        return self._now.shift <= max(share * self.error, 1e-14) and not noises

    def _blur(self) -> float:
        """How far the forward model's error can move the cost."""
        point = self.point
        error = self.error**2 * point.counts @ (point.spreads / self.weights.at(point).levels) ** 2
        return float(2 * math.sqrt(point.chi_squared(self.weights) * error) + error)

    def _stopped(self) -> bool:
        blurred = self._failures and self._wary and self._now.gain < self._blur()
        stuck = self._idle >= _IDLE or self._failures >= (4 if self.rough else 8)
        return bool(self._finished() or blurred or stuck or self.forward.expired())

    def _evaluate(self, x: np.ndarray) -> Point | None:
        point = self.forward.at(self._transform.parameters(self._whole(x)), self.readings, self.rough)
        self.undefined = point is None
        return point

    def _accept(self, new: _Iterate) -> None:
        slight = _SLIGHT * self.point.chi_squared(self.weights) if self.rough else _SETTLED**2 * new.unit
        self._idle = self._idle + 1 if self.cost - new.cost < slight else 0
        self._now, self._failures = new, 0

    def _learn(self, old: _Iterate, new: _Iterate) -> bool:
        """Adds curvature that the information lacks, as where residuals are large, by a symmetric rank-one update."""
        if self.rough or old.gain > _LOCAL * old.unit or linalg.is_sparse(old.matrix):
            return False
        step, modelled = new.x - old.x, old.matrix @ (new.x - old.x)
        missed = new.matrix.T @ new.offset - old.matrix.T @ (old.offset + modelled)
        if not missed @ step > max(0.5 * modelled @ modelled, 0.01 * _SETTLED**2 * old.unit):
            return False
        self._curvature = np.vstack([self._curvature, missed / math.sqrt(missed @ step)])
        self._now = self._iterate(self._now.x, self.point)
        return True

    def _trust_region(self, calls: int) -> None:
        from scipy.optimize import least_squares  # slow to import

        origin, cost = self._now.x, self.cost  # the cost of the point that was evaluated last

        def offsets(move: np.ndarray) -> np.ndarray:
            nonlocal cost
            old, x = self._now, np.clip(origin + move, low, high)
            if (length := float(np.linalg.norm(x - old.x))) > 0:
                new = self._iterate(x, point) if (point := self._evaluate(x)) else None
                cost = new.cost if new else math.inf
                if new and cost < old.cost:
                    self._accept(new)
                else:
                    self._failures += 1
                if new and self._learn(old, new):
                    raise _Stop
                self._radius = length / 4 if self._failures else max(2 * length, min(self._radius, 1.0))
                if self._stopped() or (self.reweigh and not self._failures):
                    raise _Stop
            return self._now.offset if math.isfinite(cost) else np.full_like(self._now.offset, np.nan)

        def loss(squares: np.ndarray) -> np.ndarray:
            """Steps come from the quadratic model, and are judged by the likelihood itself."""
            return np.stack([np.eye(1, len(squares))[0] * cost, np.ones_like(squares), np.zeros_like(squares)])

        before, (low, high) = self.forward.calls, self._bounds
        least_squares(
            offsets,
            np.zeros(len(origin)),
            lambda x: self._now.matrix.copy(),
            bounds=(low - origin - _MARGIN, high - origin + _MARGIN),
            x_scale=self._radius,
            loss=loss,
            ftol=None,
            xtol=1e-15,
            gtol=None,
            max_nfev=calls + 1,
            tr_options={"atol": 1e-12, "btol": 1e-12, "maxiter": 2000} if linalg.is_sparse(self._now.matrix) else {},
        )
        self._failures += self.forward.calls == before

    def _polish(self, last: int) -> None:
        """Plain Newton steps, which land on bounds, and go on where costs are too blurred to compare."""
        while self.forward.calls < last and not self.forward.expired():
            now, (low, high) = self._now, self._bounds
            gradient, slopes = now.matrix.T @ now.offset, linalg.norms(now.matrix[: -len(low)], 0)
            bound = np.where(gradient > 0, low, high)
            # Within a small share of a standard error of a bound, and pressed well past it.
            reach = abs(bound - now.x) * np.maximum(slopes, 1e-300)
            lands = (bound != now.x) & (reach < 10 * _SETTLED) & (abs(gradient) > (2 * reach + _SETTLED) * slopes)
            if not lands.any() and (self._finished() or now.gain > self._blur()):
                return
            x = np.where(lands, bound, np.clip(now.x + now.step, low, high))
            new = self._iterate(x, point) if (point := self._evaluate(x)) else None
            closer = new and new.gain < 0.5 * now.gain and new.cost < now.cost + self._blur()
            if not (new and (closer or new.cost < now.cost + _SETTLED**2 * now.unit * (1 if lands.any() else -1))):
                return
            self._accept(new)
