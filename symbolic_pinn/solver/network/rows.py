"""The least-squares problem on one set of points, and its normal equations."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from symbolic_pinn.lowering.batch import FormulaInputs
from symbolic_pinn.lowering.collocation import BlockTensors
from symbolic_pinn.networks import buffers
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.budget import WorkBudget
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.jacobian import Columns, block_rows

_PANEL = 192


class Sheet(NamedTuple):
    """A block whose rows are its (N, expressions) residuals, less `targets`, times `roots`."""

    block: BlockTensors
    roots: Tensor
    targets: Tensor | float = 0.0

    @property
    def is_data(self) -> bool:
        return self.block.constraint.kind == "data"

    def rows(self, state: FormulaInputs) -> Tensor:
        return (self.block.values(state) - self.targets) * self.roots


class Rows(NamedTuple):
    """This process's rows, of `count` in all processes. `prior` weighs each of the layout's parameters against 0."""

    sheets: Sequence[Sheet]
    prior: Tensor
    count: int  # type: ignore[assignment]

    @classmethod
    def of(cls, sheets: Sequence[Sheet], prior: Tensor) -> Rows:
        count = distributed.total(torch.tensor([sum(sheet.roots.numel() for sheet in sheets)], device="cpu"))
        return cls(sheets, prior * (distributed.rank() == 0), int(count))

    @property
    def height(self) -> int:
        return sum(sheet.roots.numel() for sheet in self.sheets) + len(self.prior)

    def residuals(self, iterate: Trainable) -> Tensor:
        state = iterate.state()
        return torch.cat([*(sheet.rows(state).flatten() for sheet in self.sheets), self.prior * iterate.physical()])

    def linearised(
        self, iterate: Trainable, columns: Columns, budget: WorkBudget, into: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The same rows in blocks, each with its Jacobian. `into` receives the whole Jacobian."""
        at = 0
        for block, roots, targets in self.sheets:
            budget.check()
            room = None if into is None else into[at : (at := at + roots.numel())].view(*roots.shape, -1)
            values, rows = block_rows(block, iterate, columns, roots, room)
            yield ((values - targets) * roots).flatten(), rows.flatten(0, 1)
        rows = self.prior.new_zeros(len(self.prior), columns.size) if into is None else into[at:].zero_()
        if columns.unknowns:
            rows[:, -columns.unknowns :] = self.prior[:, None] * iterate.slopes()
        yield self.prior * iterate.physical(), rows


class Normal(NamedTuple):
    """JᵀJ, Jᵀr and rᵀr, summed over the processes. Only the lower triangle of `gram` counts."""

    gram: Tensor
    gradient: Tensor
    loss: float


def add_gram(gram: Tensor, rows: Tensor) -> None:
    """Adds the lower triangle of rowsᵀ rows. Torch has no symmetric product, so this goes by panels."""
    size = rows.shape[1]
    for start, stop in itertools.pairwise([*range(0, size, _PANEL if rows.is_cpu else 16 * _PANEL), size]):
        gram[start:stop, :stop].addmm_(rows[:, start:stop].T, rows[:, :stop])


def normal_equations(blocks: Iterable[tuple[Tensor, Tensor]]) -> Normal:
    table = None
    for residuals, rows in blocks:
        size = rows.shape[1]
        table = buffers.empty((size + 2, size), rows).zero_() if table is None else table
        if len(rows):
            add_gram(table, rows)
            table[-2] += residuals @ rows
            table[-1, :1] += residuals @ residuals
    assert table is not None
    table = distributed.total(table)
    return Normal(table[:-2], table[-2], float(table[-1, :1].sum()))


def symmetric(lower: Tensor) -> Tensor:
    return lower.tril() + lower.tril(-1).T


class DampedCholesky:
    """Solves with gram + diag(damping) by Cholesky's method. `failed` says that round-off left that indefinite."""

    def __init__(self, gram: Tensor, damping: Tensor | float) -> None:
        # The transpose is in LAPACK's order, and holds the lower triangle as an upper one.
        self.upper = buffers.empty(tuple(gram.shape), gram).copy_(gram).T
        self.upper.diagonal().add_(damping)
        info = torch.zeros((), dtype=torch.int32, device=gram.device)
        torch.linalg.cholesky_ex(self.upper, upper=True, out=(self.upper, info))
        self.failed = bool(info)

    def __call__(self, right: Tensor) -> Tensor:
        inner = torch.linalg.solve_triangular(self.upper.T, right.reshape(len(right), -1), upper=False)
        return torch.linalg.solve_triangular(self.upper, inner, upper=True).reshape(right.shape)


def column_sizes(gram: Tensor) -> Tensor:
    """The diagonal, raised where a column is nothing but round-off."""
    diagonal = gram.diagonal()
    return diagonal.clamp(min=1e-12 * float(diagonal.mean()) + 1e-300)
