"""Torch's own optimizers on the same rows, for large networks and for those who ask."""

import math

import torch
from torch import Tensor

from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.budget import WorkBudget
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.rows import Rows

_RATE = 3e-3
_PER_CALL, _PER_ENTRY = 5e7, 30  # operations of one loss and gradient


class _Descent:
    small_blocks = False

    def __init__(self, iterate: Trainable, budget: WorkBudget) -> None:
        self.iterate, self.budget = iterate, budget
        self.shadow = iterate.vector.clone().requires_grad_()  # the iterate's tensors as one parameter

    def cost(self, rows: int) -> float:
        return _PER_CALL + _PER_ENTRY * rows * len(self.shadow)

    def _loss(self, rows: Rows, factor: float = 1.0) -> Tensor:
        """The loss at `shadow`, which also receives its gradient."""
        iterate = self.iterate
        iterate.vector.copy_(self.shadow.detach())
        with torch.enable_grad():
            tensors = [tensor.requires_grad_() for tensor in iterate.tensors]
            loss = factor * rows.residuals(iterate).square().sum()
            gradients = torch.autograd.grad(loss, tensors, materialize_grads=True)
        summed = distributed.total(torch.cat([*(gradient.flatten() for gradient in gradients), loss.detach()[None]]))
        self.shadow.grad = summed[:-1].nan_to_num(0.0, 0.0, 0.0)
        return summed[-1].nan_to_num(1e100, 1e100)


class Adam(_Descent):
    """The rate falls along a cosine over `steps`."""

    name = "adam"
    stride = 100

    def __init__(self, iterate: Trainable, budget: WorkBudget, steps: int) -> None:
        super().__init__(iterate, budget)
        self.optimizer = torch.optim.Adam([self.shadow], _RATE)
        self.steps, self.taken = steps, 0

    def step(self, rows: Rows) -> None:
        self.budget.spend(self.cost(rows.count), 1)
        self.optimizer.param_groups[0]["lr"] = _RATE * (1.01 + math.cos(math.pi * self.taken / self.steps)) / 2
        self._loss(rows)
        self.optimizer.step()
        self.iterate.vector.copy_(self.shadow.detach())
        self.taken += 1


class Lbfgs(_Descent):
    """Its memory holds for one set of rows only, so it starts afresh on each."""

    name = "lbfgs"
    stride = 250
    _rows: Rows | None = None

    def step(self, rows: Rows) -> None:
        self.budget.spend(self.cost(rows.count), 1)
        if rows is not self._rows:
            # Torch ignores curvature below a fixed threshold, so the loss is scaled up to stay above it.
            self._rows, self._factor = rows, 1e3 / max(float(self._loss(rows)), 1e-30)
            self._last: tuple[Tensor, Tensor, Tensor | None] | None = None
            self._optimizer = torch.optim.LBFGS(
                [self.shadow], max_iter=1, max_eval=25, history_size=50, line_search_fn="strong_wolfe"
            )
        self._optimizer.step(lambda: self._remembered(rows))
        self.iterate.vector.copy_(self.shadow.detach())

    def _remembered(self, rows: Rows) -> Tensor:
        """Each step begins by evaluating the point at which the last line search ended."""
        if self._last is None or not torch.equal(self._last[0], self.shadow):
            self._last = (self.shadow.detach().clone(), self._loss(rows, self._factor), self.shadow.grad)
        _, loss, self.shadow.grad = self._last
        return loss
