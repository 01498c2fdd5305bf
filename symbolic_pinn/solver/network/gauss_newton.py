"""Damped Gauss-Newton steps (Levenberg-Marquardt) on all that an iterate trains."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from symbolic_pinn.networks import buffers
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.budget import WorkBudget, cost_of_step
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.jacobian import Columns
from symbolic_pinn.solver.network.rows import DampedCholesky, Rows, add_gram, column_sizes, normal_equations

MOST_ENTRIES = 100_000_000  # of a Jacobian that is kept whole
_TRIES = 12
_PROBE = 0.1  # the fraction of a step at which the curvature along it is measured
_ROUND_OFF = 4e-15  # the least damping, beside a unit diagonal, at which Cholesky's method succeeds
_RIDGE = 1e-13  # the same for a QR factorisation, as a root


class _Stepper:
    name = "gauss-newton"
    counted = True  # whether its steps count towards the user's `steps`

    def __init__(self, iterate: Trainable, budget: WorkBudget) -> None:
        self.iterate, self.budget, self.columns = iterate, budget, Columns.of(iterate)
        self.small_blocks = bool(self.columns.opaque)

    def cost(self, rows: int) -> float:
        return cost_of_step(rows, self.columns.size) * (1 + 4 * self.small_blocks)

    def _residuals_at(self, rows: Rows, vector: Tensor) -> Tensor:
        self.iterate.vector.copy_(vector)
        return rows.residuals(self.iterate)

    def _loss_at(self, rows: Rows, vector: Tensor) -> float:
        return float(distributed.total(self._residuals_at(rows, vector).square().sum()[None]))

    def _whole(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The residuals, and their Jacobian in one piece."""
        jacobian = buffers.empty((rows.height, self.columns.size), self.iterate.vector)
        blocks = rows.linearised(self.iterate, self.columns, self.budget, jacobian)
        return torch.cat([residuals for residuals, _ in blocks]), jacobian


class GaussNewton(_Stepper):
    """For hidden weights, with geodesic acceleration (Transtrum and Sethna, 2012).

    With fewer rows than weights the step comes from the rows' Gram matrix. Redrawn at each step, such rows are a
    sketch of the whole problem, and the cost grows only linearly with the weights.
    """

    stride = 5  # steps on one set of points

    def __init__(self, iterate: Trainable, budget: WorkBudget, damping: float = 0.1) -> None:
        super().__init__(iterate, budget)
        self.damping = damping

    def step(self, rows: Rows) -> None:
        self.budget.spend(self.cost(rows.count), self.counted)
        origin, first = self.iterate.vector.clone(), self.damping
        if rows.count * self.columns.size > 2 * MOST_ENTRIES:
            residuals, jacobian, dual = origin, None, False
            gram, gradient, loss = normal_equations(rows.linearised(self.iterate, self.columns, self.budget))
        else:
            (residuals, jacobian), dual = self._whole(rows), rows.count < self.columns.size
            if dual:
                residuals, jacobian = _joined(residuals), _joined(jacobian)
                add_gram(gram := jacobian.new_zeros(len(jacobian), len(jacobian)), jacobian.T)
                gradient, loss = residuals @ jacobian, float(residuals @ residuals)
            else:
                gram, gradient, loss = normal_equations([(residuals, jacobian)])
        for _ in range(_TRIES if 0 < loss < math.inf else 0):
            if not (factor := DampedCholesky(gram, self.damping)).failed:
                step = velocity = -(factor(residuals) @ jacobian if dual and jacobian is not None else factor(gradient))
                if jacobian is not None:
                    ahead = self._residuals_at(rows, origin + _PROBE * velocity)
                    bend = (((_joined(ahead) if dual else ahead) - residuals) / _PROBE - jacobian @ velocity) / _PROBE
                    half = factor(bend) @ jacobian if dual else factor(distributed.total(bend @ jacobian))
                    step = velocity - half if half.norm() < 0.75 * velocity.norm() else velocity
                if (reached := self._loss_at(rows, origin + step)) < loss:
                    expected = float(velocity @ (self.damping * velocity - gradient))
                    gain = min((loss - reached) / max(expected, 1e-300), 1.0)
                    self.damping = max(self.damping * max(1 / 3, 1 - (2 * gain - 1) ** 3), 1e-20)  # Nielsen's rule
                    return
            self.damping *= 4
        self.iterate.vector.copy_(origin)
        self.damping = min(self.damping, 1e3 * first, 1e6)


def _joined(part: Tensor) -> Tensor:
    """Every process's rows."""
    return part if distributed.size() == 1 else torch.cat(distributed.gather(part.cpu())).to(part.device)


class OutputNewton(_Stepper):
    """For an output layer, in which the fields are linear: nearly undamped steps with a line search.

    The normal equations resolve about eight digits. With `precise` a QR factorisation takes their place.
    """

    def __init__(self, iterate: Trainable, budget: WorkBudget, precise: bool) -> None:
        super().__init__(iterate, budget)
        self.precise, self.damping = precise, 0.0

    def step(self, rows: Rows) -> bool:
        """Whether another step would help."""
        self.budget.spend(self.cost(rows.count) * (1 + self.precise), 1)
        origin = self.iterate.vector.clone()
        precise = self.precise and not self.damping and rows.count * self.columns.size < MOST_ENTRIES
        loss, solve = self._by_qr(rows) if precise else self._by_gram(rows)
        for _ in range(_TRIES // 2 if 0 < loss < math.inf else 0):
            step, expected = solve(self.damping)
            for length in (1.0, 0.5, 0.2):
                if step is not None and (reached := self._loss_at(rows, origin + length * step)) < loss:
                    damped, self.damping = self.damping, self.damping / 1000 if length == 1 else self.damping
                    self.damping *= self.damping > 10 * _ROUND_OFF
                    exact = length == 1 and not damped and reached < 1.1 * expected + 1e-14 * loss
                    return not exact and (reached < 0.97 * loss or bool(damped) and length == 1)
            if step is not None and expected > 0.97 * loss:
                break
            self.damping = max(300 * self.damping, 300 * _ROUND_OFF)
        self.iterate.vector.copy_(origin)
        self.damping = 0.0
        return False

    def _by_gram(self, rows: Rows) -> tuple[float, Callable[[float], tuple[Tensor | None, float]]]:
        """The loss, and for a damping the step with the loss that it should reach."""
        gram, gradient, loss = normal_equations(rows.linearised(self.iterate, self.columns, self.budget))
        return loss, lambda damping: _damped_step(gram, gradient, loss, damping)

    def _by_qr(self, rows: Rows) -> tuple[float, Callable[[float], tuple[Tensor | None, float]]]:
        residuals, jacobian = self._whole(rows)
        table = _joined(torch.linalg.qr(torch.cat([jacobian, residuals[:, None]], 1), "r").R)
        matrix, right, size = table[:, :-1], table[:, -1], self.columns.size
        sizes = matrix.norm(dim=0)

        def solve(damping: float) -> tuple[Tensor, float]:
            ridge = torch.diag(max(math.sqrt(damping), _RIDGE) * sizes.clamp(min=1e-6 * float(sizes.mean())))
            upper = torch.linalg.qr(torch.cat([table, torch.nn.functional.pad(ridge, (0, 1))]), "r").R
            step = -torch.linalg.solve_triangular(upper[:size, :size], upper[:size, size:], upper=True)[:, 0]
            return step, float((right + matrix @ step).square().sum())

        return float(right @ right), solve


def _damped_step(gram: Tensor, gradient: Tensor, loss: float, damping: float) -> tuple[Tensor | None, float]:
    diagonal = column_sizes(gram) * max(damping, _ROUND_OFF)
    if (factor := DampedCholesky(gram, diagonal)).failed and (
        factor := DampedCholesky(gram, diagonal := 20 * diagonal)
    ).failed:
        return None, loss
    step = -factor(gradient)
    return step, loss - float(step @ (diagonal * step - gradient))
