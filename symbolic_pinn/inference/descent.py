"""Trust-region Gauss-Newton, sparing with calls to a forward model that is slow and slightly noisy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from symbolic_pinn.inference.algebra import bounded_step
from symbolic_pinn.inference.readings import Point, Readings, Weights
from symbolic_pinn.inference.redundancy import held
from symbolic_pinn.inference.transform import ParameterTransform
from symbolic_pinn.ir.unknowns import ParameterVector

Predict = Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray] | None]

ROUGH = 1e-3  # the relative error of a rough prediction
_SETTLED = 0.01  # standard errors
_LEAP = 8.0
_WIDEST = 1e4


@dataclass
class Forward:
    """The forward model with its accuracy and its clock, and a count of its calls."""

    predict: Predict
    layout: ParameterVector
    tol: float
    expired: Callable[[], bool]
    calls: int = 0

    def at(self, p: np.ndarray, readings: Readings, rough: bool) -> Point | None:
        self.calls += 1
        return readings.accept(p, self.predict(p.copy(), rough))


class Descent:
    """One run downhill from `point`, moving the parameters `free`.

    `reweigh` updates the weights at each new point, and `observe` is told of each.
    """

    def __init__(
        self,
        forward: Forward,
        readings: Readings,
        point: Point,
        weights: Weights,
        *,
        rough: bool,
        free: np.ndarray,
        reweigh: Callable[[Point, Weights], Weights] | None = None,
        observe: Callable[[Point], None] | None = None,
    ) -> None:
        self.forward, self.readings, self.rough, self.free = forward, readings, rough, free
        self.reweigh, self.observe = reweigh, observe
        self.chart = ParameterTransform(forward.layout)
        self.weights = weights
        self.radius, self.stretch = 2.0, 1.0
        self.previous = np.zeros(len(free))
        self._enter(point)

    def run(self, calls: int) -> Descent:
        self._widen()
        failures = idle = 0
        for _ in range(calls):
            step = self.step(self.radius)
            if self.forward.expired() or self._finished(step):
                break
            before, point, weights = self.cost, self.point, self.weights
            failures = 0 if self._attempt(step) else failures + 1
            if self.point is not point:
                slight = before - self.point.cost(weights) < (3e-3 * before if self.rough else 1e-4 * self.unit)
                idle = idle + 1 if slight else 0
            if failures >= (5 if self.rough else 10) or idle >= 4 or (failures and self.settled and not self.rough):
                break
        return self

    @property
    def settled(self) -> bool:
        """Whether what remains is lost in the standard errors or in the forward model's error."""
        step = self.step(10.0)
        return bool(self.gain(step) <= (3 * _SETTLED) ** 2 * self.unit) or self._shift(step) <= self.forward.tol

    def step(self, radius: float) -> np.ndarray:
        low, high = (np.where(self.movable, limit, 0.0) for limit in self.chart.limits())
        return bounded_step(self.matrix, self.offset, radius, low, high, self.forward.layout.flat)

    def gain(self, step: np.ndarray) -> float:
        """The fall in cost that the linear model promises."""
        change = self.matrix @ step
        return float(-change @ (2 * self.offset + change))

    def _enter(self, point: Point) -> None:
        if self.reweigh:
            self.weights = self.reweigh(point, self.weights)
        matrix, self.offset = point.system(self.weights)
        self.point, self.cost = point, point.cost(self.weights)
        self.slopes = np.linalg.norm(matrix, axis=0)
        self.chart.centre(point.p, self.slopes, math.sqrt(self.cost))
        self.matrix = matrix * self.chart.widths
        self.movable = self.free & ~held(self.forward.layout, self.readings, point)
        # The rise in cost that one standard error brings.
        self.unit = self.cost / max(self.readings.count - int(self.forward.layout.flat.sum()), 1)

    def _widen(self) -> None:
        """On a plateau only a long step has an effect that stands out from the forward model's error."""
        wanted = min(0.02 * self.cost, 0.5 * self.gain(self.step(_WIDEST)))
        while self.radius < _WIDEST and self.gain(self.step(self.radius)) < wanted:
            self.radius *= 4

    def _shift(self, step: np.ndarray) -> float:
        """How far a step moves the predictions, relative to the readings' spread."""
        move = step * self.chart.widths
        squares = [np.sum((factor[:, :-1] @ move) ** 2) for factor in self.point.factors]
        return math.sqrt(np.sum(squares / self.readings.spreads**2) / self.readings.count)

    def _finished(self, step: np.ndarray) -> bool:
        whole = self.step(_WIDEST)
        gain, shift = self.gain(whole), self._shift(whole)
        if self.rough:
            return (
                gain <= min(0.5 * self.unit, 0.02 * self.cost) or shift <= ROUGH or self.gain(step) < 1e-5 * self.cost
            )
        tol = self.forward.tol
        close = gain <= _SETTLED**2 * self.unit and shift <= 0.3 * tol
        return close or shift <= max(1e-3 * tol, 1e-14) or self.gain(step) <= 1e-15 * self.cost

    def _attempt(self, step: np.ndarray) -> bool:
        """Tries a step, and adapts the radius to how it went."""
        length, promised = float(np.linalg.norm(step)), self.gain(step)
        stretch = self._stretch(step, length)
        q = self.chart.move(step, stretch)
        trial = self.forward.at(q, self.readings, self.rough)
        if trial is None:
            self.chart.avoid(q)
        elif trial.cost(self.weights) > self.cost and promised > self._blur():
            trial = self._correct(trial, length, promised)
        fall = self.cost - trial.cost(self.weights) if trial else -math.inf
        # A leap that gains much less than promised has overshot, perhaps onto another plateau or an alias.
        least = 0.25 * promised if length > _LEAP else 0.0
        if trial is None or not (fall > least or self._closer(trial, promised, fall)):
            self.previous, self.stretch = np.zeros_like(step), 1.0
            if stretch == 1:
                self.radius = min(length / 3, math.sqrt(length))
            return False
        if fall > 0.6 * promised:
            self.radius = min(max(self.radius, (4 if length > 1 else 2.5) * length), _WIDEST)
        elif 0 < fall < 0.2 * promised and promised > self._blur():
            self.radius = length / 2
        slopes = np.linalg.norm(trial.system(self.weights)[0], axis=0)
        self.chart.learn(trial.p, self.slopes, slopes, math.sqrt(self.cost))
        self.previous, self.stretch = step, stretch
        self._enter(trial)
        if self.observe:
            self.observe(trial)
        return True

    def _correct(self, trial: Point, length: float, promised: float) -> Point | None:
        """A step along a curved valley ends on its wall, from where a short second step may reach the floor."""
        there = self._from(trial)
        step = there.step(length / 2)
        if there.cost - there.gain(step) > self.cost - promised / 2 or self.forward.expired():
            return trial
        return self.forward.at(there.chart.move(step), self.readings, self.rough)

    def _from(self, point: Point) -> Descent:
        return Descent(self.forward, self.readings, point, self.weights, rough=self.rough, free=self.free)

    def _stretch(self, step: np.ndarray, length: float) -> float:
        """Repeats of one step mean a power law, down which Gauss-Newton gains only a fixed factor at a time."""
        repeated = np.linalg.norm(step - self.previous) < 0.2 * length
        return 2 * self.stretch if repeated and length < 0.9 * self.radius and not self.reweigh else 1.0

    def _blur(self) -> float:
        """How far the forward model's error can move the cost."""
        error = self.forward.tol**2 * self.readings.counts @ (self.readings.spreads / self.weights.levels) ** 2
        return float(2 * math.sqrt(self.cost * error) + error)

    def _closer(self, trial: Point, promised: float, fall: float) -> bool:
        """Where costs are too blurred to compare, a point is better if less remains to be gained from it."""
        if self.rough or max(promised, -fall) > self._blur():
            return False
        there = self._from(trial)
        return there.gain(there.step(10.0)) < 0.5 * self.gain(self.step(10.0))
