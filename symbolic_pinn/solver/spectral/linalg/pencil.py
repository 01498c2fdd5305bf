"""Matrices with a dense block for each pair of neighbouring elements, and a border of a few rows and columns."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from symbolic_pinn.solver.spectral.linalg.banded import BandedLU, BandLayout
from symbolic_pinn.solver.spectral.linalg.dense import DenseLU
from symbolic_pinn.solver.spectral.linalg.frontal import FrontalLU
from symbolic_pinn.solver.spectral.linalg.ordering import Ordering

_LARGE = 1e9  # operations of a factorisation, above which single precision pays for its test
_INEXACT = 0.25  # the relative error of a solver with which an iteration still converges fast
_BANDED = 2  # blocks beside the diagonal, up to which a band is the better form


class BlockPattern:
    """Block i joins the elements `rows[i]` and `columns[i]`; the diagonal comes first.

    `slots` is the block of each of the given pairs.
    """

    def __init__(self, count: int, first: np.ndarray, second: np.ndarray) -> None:
        keys = np.append(np.arange(count), np.where(first == second, first, count + first * count + second))
        keys, slots = np.unique(keys, return_inverse=True)
        self.count, self.blocks, self.slots = count, len(keys), slots[count:]
        self.rows, self.columns = (np.append(np.arange(count), each) for each in np.divmod(keys[count:] - count, count))
        self._orderings: dict[int, Ordering] = {}

    @cached_property
    def band(self) -> BandLayout | None:
        """A line of elements is a band, and so is a ring that is numbered from both ends in turn."""
        index = np.arange(self.count)
        for position in (index, np.minimum(2 * index, 2 * (self.count - index) - 1)):
            if self.count > 2 * _BANDED and np.abs(position[self.rows] - position[self.columns]).max() <= _BANDED:
                return BandLayout(position, self.rows, self.columns)
        return None

    def ordering(self, width: int) -> Ordering:
        if width not in self._orderings:
            self._orderings[width] = Ordering(self.rows, self.columns, width)
        return self._orderings[width]

    def work(self, width: int) -> tuple[float, float]:
        """The operations of a real factorisation, and the entries of its factors."""
        if self.band:
            return 4.0 * self.count * width**3 * (self.band.reach + 1) ** 2, 3.0 * self.count * width**2 * (
                self.band.reach + 1
            )
        return self.ordering(width).work, self.ordering(width).entries


class Pencil:
    """The matrix polynomial sum of shift^k J_k. `blocks[k]` holds all of J_k's blocks, or only the diagonal ones.

    `columns[k]` (border, size) are its last columns, and `rows[k]` the rest of its last rows. `sizes` are the rough
    sizes of the unknowns.
    """

    def __init__(
        self, pattern: BlockPattern, blocks: list[np.ndarray], columns: np.ndarray, rows: np.ndarray, sizes: np.ndarray
    ) -> None:
        self.pattern, self.blocks, self.columns, self.rows, self.sizes = pattern, blocks, columns, rows, sizes
        self.width, self.inner, self.order = blocks[0].shape[1], rows.shape[2], len(blocks) - 1

    def times(self, order: int, vectors: np.ndarray) -> np.ndarray:
        """J_order times each of (..., size) vectors."""
        pattern, blocks, flat = self.pattern, self.blocks[order], vectors.reshape(-1, vectors.shape[-1])
        own = flat[:, : self.inner].reshape(len(flat), pattern.count, -1).swapaxes(0, 1)
        products = own @ blocks[: pattern.count].mT
        if len(blocks) > pattern.count:
            np.add.at(
                products,
                pattern.rows[pattern.count :],
                own[pattern.columns[pattern.count :]] @ blocks[pattern.count :].mT,
            )
        result = np.concatenate(
            [products.swapaxes(0, 1).reshape(len(flat), -1), flat[:, : self.inner] @ self.rows[order].T], axis=1
        )
        return (result + flat[:, self.inner :] @ self.columns[order] if len(self.columns[order]) else result).reshape(
            vectors.shape
        )

    def restricted(self, free: np.ndarray) -> Pencil:
        """J_0 over the `free` unknowns and their own equations, with the identity for all others."""
        own, pattern, index = free[: self.inner].reshape(-1, self.width), self.pattern, np.arange(self.width)
        blocks = self.blocks[0] * (own[pattern.rows, :, None] & own[pattern.columns, None])
        blocks[: pattern.count, index, index] += ~own
        return Pencil(
            pattern,
            [blocks],
            np.eye(len(free) - self.inner, len(free), self.inner)[None],
            0 * self.rows[:1],
            self.sizes,
        )

    def truncated(self, order: int) -> Pencil:
        """Without the terms above an order."""
        kept = slice(order + 1)
        return Pencil(self.pattern, self.blocks[kept], self.columns[kept], self.rows[kept], self.sizes)

    def weighted(self, factors: np.ndarray) -> Pencil:
        """With each J_k times its factor, so that a shift of 1 gives that combination."""
        blocks = [factor * each for factor, each in zip(factors, self.blocks, strict=True)]
        columns, rows = (factors[:, None, None] * each for each in (self.columns, self.rows))
        return Pencil(self.pattern, blocks, columns, rows, self.sizes)

    def factorise(self, shift: complex) -> Callable[[np.ndarray], np.ndarray]:
        """The solver for right-hand sides along the last axis."""
        return self._solver(shift, single=False)

    def preconditioner(self) -> Callable[[np.ndarray], np.ndarray]:
        """A solver with J_0 that is good enough to iterate with: a large one has factors in single precision."""
        if not self.pattern.band and self.pattern.work(self.width)[0] > _LARGE:
            solve = self._solver(0.0, single=True)
            smooth = solve(self.times(0, self.sizes * np.random.default_rng(0).normal(size=len(self.sizes))) + 1.0)
            with np.errstate(all="ignore"):
                missed = np.linalg.norm((solve(self.times(0, smooth)) - smooth) / self.sizes)
                if missed < _INEXACT * np.linalg.norm(smooth / self.sizes):
                    return solve
            del solve  # frees the factors first
        return self.factorise(0.0)

    def _solver(self, shift: complex, single: bool) -> Callable[[np.ndarray], np.ndarray]:
        pattern = self.pattern
        blocks = self.blocks[0] if single else self.blocks[0].astype(type(shift))
        for order, each in enumerate(self.blocks[1:] if shift else (), 1):
            blocks[: len(each)] += shift**order * each
        weights = 1 / (np.abs(blocks[: pattern.count]) @ self.sizes[: self.width] + 1e-300)
        scaled = np.empty(blocks.shape, np.float32) if single else blocks
        blocks = np.multiply(blocks, weights[pattern.rows, :, None], out=scaled)
        inner = BandedLU(pattern.band, blocks) if pattern.band else FrontalLU(pattern.ordering(self.width), blocks)

        def solve(sides: np.ndarray) -> np.ndarray:
            weighted = sides.reshape(-1, *weights.shape) * weights
            if single:
                return inner(weighted.astype(np.float32)).reshape(sides.shape).astype(float)
            return inner(weighted).reshape(sides.shape)

        return self._bordered(solve, shift) if len(self.columns[0]) else solve

    def _bordered(
        self, solve: Callable[[np.ndarray], np.ndarray], shift: complex
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Eliminates the border by its Schur complement."""
        columns, rows = (np.tensordot(shift ** np.arange(len(each)), each, 1) for each in (self.columns, self.rows))
        responses = solve(columns[:, : self.inner])
        complement = DenseLU(columns[:, self.inner :].T - rows @ responses.T, self.sizes[self.inner :])

        def bordered(sides: np.ndarray) -> np.ndarray:
            first = solve(sides[..., : self.inner])
            last = complement(sides[..., self.inner :] - first @ rows.T)
            return np.concatenate([first - last @ responses, last], axis=-1)

        return bordered
