"""Damped Gauss-Newton steps (Levenberg-Marquardt) on all that an iterate trains."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from symbolic_pinn.networks import buffers
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.budget import WorkBudget, cost_of_residuals, cost_of_step
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.jacobian import Columns
from symbolic_pinn.solver.network.rows import DampedCholesky, Normal, Rows, add_gram, column_sizes, normal_equations

MOST_ENTRIES = 100_000_000  # of a Jacobian that is kept whole
_TRIES = 12
_PROBE = 0.1  # the fraction of a step at which the curvature along it is measured
_TRIALS, _USUAL_TRIALS = 7, 6  # of bent steps with one factorisation: at most, and as their cost is counted
_ENOUGH = 0.8  # the share of the linear model's gain at which the bending ends
_PROGRESS = 0.98  # it also ends when the loss falls by less than this factor
_FARTHEST = 2.0  # or when a correction is this many times as long as the step
_FAINT_COLUMN = 0.01  # the least squared size, beside the mean, by which a column is damped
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

    def _blocks(self, rows: Rows, into: Tensor | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        return rows.linearised(self.iterate, self.columns, self.budget, into)

    def _whole(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The residuals, and their Jacobian in one piece."""
        jacobian = buffers.empty((rows.height, self.columns.size), self.iterate.vector)
        return torch.cat([residuals for residuals, _ in self._blocks(rows, jacobian)]), jacobian


class _LinearModel:
    """The rows' linearisation at an iterate, and its damped least-squares solutions.

    With fewer rows than weights they come from the rows' Gram matrix. Redrawn at each step, such rows are a sketch of
    the whole problem, and the cost grows only linearly with the weights.
    """

    def __init__(self, residuals: Tensor, jacobian: Tensor, dual: bool) -> None:
        self.dual, self.residuals, self.jacobian = dual, *((_joined(a) if dual else a) for a in (residuals, jacobian))
        if dual:
            self.gram, self.metric = jacobian.new_zeros(len(self.jacobian), len(self.jacobian)), jacobian.new_ones(())
            add_gram(self.gram, self.jacobian.T)
            self.gradient, self.loss = self.residuals @ self.jacobian, float(self.residuals @ self.residuals)
        else:
            self._take(normal_equations([(residuals, jacobian)]))

    def _take(self, normal: Normal) -> None:
        """The damping lies halfway between Levenberg's, which is even, and Marquardt's, which follows the columns."""
        self.gram, self.gradient, self.loss = normal
        self.metric = (self.gram.diagonal() / (self.gram.diagonal().mean() + 1e-300) + _FAINT_COLUMN).sqrt()

    def velocity(self, damping: float) -> Tensor | None:
        """The damped step, unless round-off forbids so little damping."""
        self.factor = DampedCholesky(self.gram, damping * self.metric)
        if self.factor.failed:
            return None
        return -(self.factor(self.residuals) @ self.jacobian if self.dual else self.factor(self.gradient))

    def answer(self, reached: Tensor, step: Tensor) -> tuple[Tensor, float]:
        """The damped step against what the model missed of the residuals `reached` by `step`, and their loss."""
        reached = _joined(reached) if self.dual else reached
        missed = reached - self.residuals - self.jacobian @ step
        if self.dual:
            return -self.factor(missed) @ self.jacobian, float(reached @ reached)
        sums = distributed.total(torch.cat([missed @ self.jacobian, (reached @ reached)[None]]))
        return -self.factor(sums[:-1]), float(sums[-1])


class _StreamedModel(_LinearModel):
    """For a Jacobian that is too large to keep. It cannot correct its step."""

    def __init__(self, normal: Normal) -> None:
        self.dual = False
        self._take(normal)

    def answer(self, reached: Tensor, step: Tensor) -> tuple[Tensor, float]:
        return torch.zeros_like(step), float(distributed.total((reached @ reached)[None]))


class GaussNewton(_Stepper):
    """For hidden weights. A factorisation costs many residuals, so each step is bent to follow the loss's valley.

    The first bend is the geodesic acceleration (Transtrum and Sethna, 2012). The further ones are chord iterations
    with Anderson mixing (Walker and Ni, 2011), which allow far less damping.
    """

    stride = 3  # steps on one set of points

    def __init__(self, iterate: Trainable, budget: WorkBudget, damping: float = 0.1) -> None:
        super().__init__(iterate, budget)
        self.damping, self.loss = damping, math.inf  # the loss is that of the last rows, after the step

    def cost(self, rows: int) -> float:
        return super().cost(rows) + _USUAL_TRIALS * cost_of_residuals(rows, self.columns.size)

    def step(self, rows: Rows) -> None:
        self.budget.spend(self.cost(rows.count), self.counted)
        origin, first = self.iterate.vector.clone(), self.damping
        if rows.count * self.columns.size > 2 * MOST_ENTRIES:
            linear: _LinearModel = _StreamedModel(normal_equations(self._blocks(rows)))
        else:
            linear = _LinearModel(*self._whole(rows), rows.count < self.columns.size)
        self.loss = linear.loss
        for _ in range(_TRIES if 0 < linear.loss < math.inf else 0):
            if (velocity := linear.velocity(self.damping)) is not None:
                expected = float(velocity @ (self.damping * linear.metric * velocity - linear.gradient))
                step, reached = self._bent(rows, linear, origin, velocity, linear.loss - _ENOUGH * expected)
                if reached < linear.loss:
                    gain = min((linear.loss - reached) / max(expected, 1e-300), 1.0)
                    self.damping = max(self.damping * max(1 / 3, 1 - (2 * gain - 1) ** 3), 1e-20)  # Nielsen's rule
                    self.iterate.vector.copy_(origin + step)
                    self.loss = reached
                    return
            self.damping *= 4
            self.iterate.vector.copy_(origin)
            self.budget.check()
        self.damping = min(self.damping, 1e3 * first, 1e6)

    def _bent(
        self, rows: Rows, linear: _LinearModel, origin: Tensor, velocity: Tensor, enough: float
    ) -> tuple[Tensor, float]:
        """The best of the steps that were tried, and its loss. The search ends at a loss that is `enough`."""
        probe = _PROBE * velocity
        step = velocity + linear.answer(self._residuals_at(rows, origin + probe), probe)[0] / _PROBE**2
        best, least, targets, moves = step, math.inf, list[Tensor](), list[Tensor]()
        for trial in range(_TRIALS):
            bend, loss = linear.answer(self._residuals_at(rows, origin + step), step)
            stuck = not loss < _PROGRESS * least and trial > 1
            best, least = (step, loss) if loss < least else (best, least)
            targets.append(velocity + bend)
            moves.append(targets[-1] - step)
            if least < enough or stuck or not 0 < moves[-1].norm() < _FARTHEST * velocity.norm():
                break
            step = _mixed(torch.stack(targets), torch.stack(moves))
        return best, least


def _mixed(targets: Tensor, moves: Tensor) -> Tensor:
    """The affine combination of a fixed-point iteration's results whose moves combine to the shortest."""
    gram = moves @ moves.T
    gram.diagonal().mul_(1 + 1e-10)
    shares = torch.linalg.solve_ex(gram, gram.new_ones(len(gram))).result
    return (shares / shares.sum()) @ targets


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
        gram, gradient, loss = normal_equations(self._blocks(rows))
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
