"""Matrices with a dense block for each pair of neighbouring elements, and a border of a few rows and columns."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from symbolic_pinn.solver.spectral.linalg.banded import BandedLU, BandLayout
from symbolic_pinn.solver.spectral.linalg.dense import DenseLU
from symbolic_pinn.solver.spectral.linalg.frontal_lu import FrontalLU
from symbolic_pinn.solver.spectral.linalg.ordering import Ordering

_LARGE = 1.5e8  # operations of a factorisation, above which single precision pays for its test
_INEXACT = 0.25  # the relative error of a solver with which an iteration still converges fast
_BANDED = 2  # blocks beside the diagonal, up to which a band is the better form


class BlockPattern:
    """Block i joins the elements `rows[i]` and `columns[i]`; the diagonal comes first.

    `slots` is the block of each of the given pairs. The last `idle` unknowns of every element are always 0.
    """

    def __init__(self, count: int, first: np.ndarray, second: np.ndarray, idle: int = 0) -> None:
        self.idle = idle
        keys = np.append(np.arange(count), np.where(first == second, first, count + first * count + second))
        keys, slots = np.unique(keys, return_inverse=True)
        self.count, self.blocks, self.slots = count, len(keys), slots[count:]
        self.rows, self.columns = (np.append(np.arange(count), each) for each in np.divmod(keys[count:] - count, count))
        self.ill_conditioned = False  # once single precision has proved too little
        self._orderings: dict[int, Ordering] = {}

    @cached_property
    def band(self) -> BandLayout | None:
        """A line of elements is a band, and so is a ring that is numbered from both ends in turn."""
        index = np.arange(self.count)
        for position in (index, np.minimum(2 * index, 2 * (self.count - index) - 1)):
            if self.count > 2 * _BANDED and np.abs(position[self.rows] - position[self.columns]).max() <= _BANDED:
                return BandLayout(position, self.rows, self.columns)
        return None

    @cached_property
    def by_row(self) -> sparse.csr_array:
        """The matrix that adds up the blocks of each row."""
        return sparse.csr_array((np.ones(self.blocks), (self.rows, np.arange(self.blocks))))

    def ordering(self, width: int) -> Ordering:
        if width not in self._orderings:
            self._orderings[width] = Ordering(self.rows, self.columns, width - self.idle)
        return self._orderings[width]

    def suits_single(self, width: int) -> bool:
        return not (self.band or self.ill_conditioned) and self.work(width)[0] > _LARGE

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
        own = own.astype(blocks.dtype) if blocks.dtype == np.float32 else own  # or else the blocks would be copied
        products = own[pattern.columns[: len(blocks)]] @ blocks.mT
        if len(blocks) > pattern.count:
            products = (pattern.by_row @ products.reshape(len(blocks), -1)).reshape(own.shape)
        result = np.concatenate(
            [products.swapaxes(0, 1).reshape(len(flat), -1), flat[:, : self.inner] @ self.rows[order].T], axis=1
        )
        return (result + flat[:, self.inner :] @ self.columns[order] if len(self.columns[order]) else result).reshape(
            vectors.shape
        )

    def at_shift(self, shift: float, vector: np.ndarray) -> np.ndarray:
        """The polynomial's value times a vector."""
        return np.sum([shift**k * self.times(k, vector) for k in range(1 + self.order * bool(shift))], axis=0)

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
        return self._solver(shift, self._row_sizes(shift), single=False)

    def preconditioner(self, shift: float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
        """A solver that is good enough to iterate with: a large one has factors in single precision."""
        return self.in_single_precision(shift) or self.factorise(shift)

    def in_single_precision(self, shift: float) -> Callable[[np.ndarray], np.ndarray] | None:
        """Such a solver, if it pays and an iteration with it would converge fast."""
        if not self.pattern.suits_single(self.width):
            return None
        solve = self._solver(shift, row_sizes := self._row_sizes(shift), single=True)
        load = np.pad(row_sizes.ravel(), (0, len(self.sizes) - self.inner))
        smooth = solve(load * np.random.default_rng(0).random(len(load)))
        missed = np.linalg.norm((solve(self.at_shift(shift, smooth)) - smooth) / self.sizes)
        self.pattern.ill_conditioned = not missed < _INEXACT * np.linalg.norm(smooth / self.sizes)
        return None if self.pattern.ill_conditioned else solve

    def _blocks(self, shift: complex, chosen: np.ndarray) -> np.ndarray:
        """Some blocks of the matrix, by increasing indices."""
        blocks = self.blocks[0][chosen].astype(np.result_type(self.blocks[0], shift), copy=False)
        for order, each in enumerate(self.blocks[1:] if shift else (), 1):
            present = chosen[: chosen.searchsorted(len(each))]
            blocks[: len(present)] += shift**order * each[present]
        return blocks

    def _row_sizes(self, shift: complex) -> np.ndarray:
        """(elements, width): the size of each equation's terms in its own element."""
        own, sizes = self.blocks[0][: self.pattern.count], self.sizes[: self.width]
        blocks = np.abs(self._blocks(shift, np.arange(len(own))) if shift else own)
        return sizes.max() * (blocks @ (sizes / sizes.max()).astype(blocks.dtype)).astype(float) + 1e-300

    def _solver(self, shift: complex, row_sizes: np.ndarray, single: bool) -> Callable[[np.ndarray], np.ndarray]:
        pattern, dtype, live = self.pattern, np.float32 if single else type(shift), self.width - self.pattern.idle

        def scaled(chosen: np.ndarray) -> np.ndarray:
            blocks = self._blocks(shift, chosen)[:, :live, :live]
            blocks *= weights[pattern.rows[chosen], :live, None].astype(blocks.real.dtype)
            return blocks

        weights = 1 / row_sizes
        inner = (
            BandedLU(pattern.band, scaled(np.arange(pattern.blocks)))
            if pattern.band
            else FrontalLU(pattern.ordering(self.width), scaled, dtype)
        )

        def solve(sides: np.ndarray) -> np.ndarray:
            found = np.multiply(sides.reshape(-1, *weights.shape), weights, dtype=np.result_type(sides, shift))
            size = (np.abs(found).max() or 1.0) if single else 1.0  # within the range of single precision
            own = (found[..., :live] / size).astype(dtype) if single else found[..., :live]
            found[..., :live], found[..., live:] = inner(own), 0.0
            return (size * found if single else found).reshape(sides.shape)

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
