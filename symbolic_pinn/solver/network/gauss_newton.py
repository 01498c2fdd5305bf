"""Damped Gauss-Newton with geodesic acceleration (Transtrum and Sethna, 2012)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.jacobian import Columns, block_rows
from symbolic_pinn.solver.network.sampling import Sheet

_TRIES = 12
_PROBE = 0.1  # the fraction of a step at which the curvature along it is measured
_STORED = 50_000_000  # the most entries of a Jacobian kept on a CPU; the acceleration needs it kept
_PANEL = 256


class Rows(NamedTuple):
    """The least-squares problem. `prior` weighs each of the layout's parameters against 0."""

    sheets: Sequence[Sheet]
    prior: Tensor

    def residuals(self, iterate: Trainable) -> Tensor:
        """This process's rows."""
        state = iterate.state()
        parts = [(block.values(state) * roots).flatten() for block, roots in self.sheets]
        return torch.cat([*parts, self._own_prior() * iterate.physical()])

    def linearised(self, iterate: Trainable, columns: Columns) -> Iterator[tuple[Tensor, Tensor]]:
        """The same rows in blocks, each with its Jacobian."""
        for block, roots in self.sheets:
            values, rows = block_rows(block, iterate, columns)
            yield (values * roots).flatten(), rows.mul_(roots[..., None]).flatten(0, 1)
        prior, before = self._own_prior(), columns.weights + sum(tensor.numel() for tensor in columns.opaque)
        yield prior * iterate.physical(), torch.nn.functional.pad(torch.diag(prior * iterate.slopes()), (before, 0))

    def _own_prior(self) -> Tensor:
        return self.prior * (distributed.rank() == 0)


class Normal(NamedTuple):
    """JᵀJ, Jᵀr and rᵀr, summed over the processes."""

    gram: Tensor
    gradient: Tensor
    loss: float


def normal_equations(blocks: Iterator[tuple[Tensor, Tensor]] | Sequence[tuple[Tensor, Tensor]]) -> Normal:
    gram = None
    for residuals, rows in blocks:
        size = rows.shape[1]
        gram = rows.new_zeros(size + 1, size + 1) if gram is None else gram
        # Torch has no symmetric product, so only the panels on and below the diagonal are formed.
        for start, stop in itertools.pairwise([*range(0, size, _PANEL if rows.is_cpu else 16 * _PANEL), size]):
            gram[start:stop, :stop].addmm_(rows[:, start:stop].T, rows[:, :stop])
        gram[-1, :-1] += residuals @ rows
        gram[-1, -1] += residuals @ residuals
    assert gram is not None
    gram = distributed.total(gram).tril_()
    return Normal(gram[:-1, :-1] + gram[:-1, :-1].tril(-1).T, gram[-1, :-1].clone(), float(gram[-1, -1]))


def factored(gram: Tensor, damping: float) -> Tensor | None:
    """The Cholesky factor of gram + damping, unless round-off leaves that indefinite."""
    damped = gram.clone()
    damped.diagonal().add_(damping)
    factor, failed = torch.linalg.cholesky_ex(damped.T)  # the transpose is in LAPACK's order already
    return None if failed else factor


def back_substituted(factor: Tensor, right: Tensor) -> Tensor:
    columns = right.reshape(len(right), -1)
    inner = torch.linalg.solve_triangular(factor, columns, upper=False)
    return torch.linalg.solve_triangular(factor.T, inner, upper=True).reshape(right.shape)


class GaussNewton:
    """Takes steps on an iterate, and remembers the damping between them."""

    name = "gauss-newton"
    stride = 5  # steps on one set of points

    def __init__(self, iterate: Trainable) -> None:
        self.iterate, self.damping = iterate, 1e-1
        self.columns = Columns([iterate.tangent] if iterate.tangent else [], [*iterate.hidden, *iterate.extras])
        self.small_blocks = bool(self.columns.opaque)

    @torch.no_grad()
    def step(self, rows: Rows) -> None:
        vector = self.iterate.vector
        entries = sum(roots.numel() for _, roots in rows.sheets) * len(vector)
        blocks = rows.linearised(self.iterate, self.columns)
        stored = [] if distributed.anyone(entries > _STORED * (1 if vector.is_cpu else 20)) else list(blocks)
        normal, origin, first = normal_equations(stored or blocks), vector.clone(), self.damping
        for _ in range(_TRIES if 0 < normal.loss < math.inf else 0):
            factor = factored(normal.gram, self.damping)
            if factor is not None and self._accepted(rows, normal, factor, origin, stored):
                return
            self.damping *= 4
        vector.copy_(origin)
        self.damping = min(self.damping, 1e3 * first, 1e6)

    def _accepted(
        self, rows: Rows, normal: Normal, factor: Tensor, origin: Tensor, stored: Sequence[tuple[Tensor, Tensor]]
    ) -> bool:
        step = velocity = -back_substituted(factor, normal.gradient)
        if stored:
            ahead = self._residuals_at(rows, origin + _PROBE * velocity).split([len(r) for r, _ in stored])
            pull = sum(
                ((moved - residuals) / _PROBE - jacobian @ velocity) @ jacobian
                for moved, (residuals, jacobian) in zip(ahead, stored, strict=True)
            )
            acceleration = -back_substituted(factor, distributed.total(torch.as_tensor(pull))) * (2 / _PROBE)
            if acceleration.norm() < 1.5 * velocity.norm():
                step = velocity + acceleration / 2
        loss = float(distributed.total(self._residuals_at(rows, origin + step).square().sum()))
        if not loss < normal.loss:
            return False
        expected = -float(velocity @ (2 * normal.gradient + normal.gram @ velocity))
        gain = min((normal.loss - loss) / max(expected, 1e-300), 1.0)
        self.damping = max(self.damping * max(1 / 3, 1 - (2 * gain - 1) ** 3), 1e-20)  # Nielsen's rule
        return True

    def _residuals_at(self, rows: Rows, vector: Tensor) -> Tensor:
        self.iterate.vector.copy_(vector)
        return rows.residuals(self.iterate)
