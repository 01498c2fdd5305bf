"""Blocks of a matrix, from the coefficients of products of test and trial functions at the points of a table."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symbolic_pinn.solver.spectral.galerkin.integrand import Orders
from symbolic_pinn.solver.spectral.galerkin.space import Space
from symbolic_pinn.solver.spectral.galerkin.tables import BasisTable, Bucket
from symbolic_pinn.solver.spectral.linalg import deadline

_CHUNK = 2**17  # entries of the products that are formed at a time, which stay in the cache


class Pairing(NamedTuple):
    """The derivative `test` of an equation's test function, times the derivative `trial` of a field."""

    equation: int
    test: Orders
    field: int
    trial: Orders


Factors = dict[Pairing, np.ndarray]


def assemble(
    blocks: np.ndarray,
    space: Space,
    table: BasisTable,
    factors: Factors,
    slots: np.ndarray,
    across: np.ndarray | None,
) -> None:
    """Adds each group's sum to its slot of (blocks, width, width). `across` is the group of its trial functions."""
    width, precision = blocks.shape[1], blocks.dtype
    for bucket in table.buckets:
        fields, points = width // space.modes, bucket.values.shape[1]
        here = {entry: part for entry, factor in factors.items() if (part := factor[bucket.rows]).any()}
        # Summing first over the side with more derivatives leaves fewer products of matrices.
        plain = {entry: part for entry, part in here.items() if sum(entry.test) <= sum(entry.trial)}
        swapped = {Pairing(*entry[2:], *entry[:2]): part for entry, part in here.items() if entry not in plain}
        halves = [(_Products(each, fields, points, precision), each is swapped) for each in (plain, swapped) if each]
        busy = np.flatnonzero(np.any([products.busy for products, _ in halves], axis=0))
        step = 1 + _CHUNK // (width * (width + points * fields))
        for groups in (busy[start : start + step] for start in range(0, len(busy), step)):
            deadline.check()
            tests = trials = _Tables(space, table, bucket, groups, precision)
            if across is not None:
                trials = _Tables(space, table, bucket, across[bucket.groups][groups] - bucket.groups.start, precision)
            total, *others = (
                products(groups, trials, tests).mT if transposed else products(groups, tests, trials)
                for products, transposed in halves
            )
            for other in others:
                total += other
            for slot, part in zip(slots[bucket.groups][groups].tolist(), total, strict=True):
                blocks[slot] += part


class _Tables:
    """The basis and its derivatives at the points of some groups of a bucket."""

    def __init__(
        self, space: Space, table: BasisTable, bucket: Bucket, groups: np.ndarray, precision: np.dtype
    ) -> None:
        self._space, self._owners = space, table.owners[bucket.groups][groups]
        self._values = (bucket.values if len(bucket.values) == 1 else bucket.values[groups]).astype(
            precision, copy=False
        )
        self._found: dict[Orders, np.ndarray] = {}

    def __call__(self, derivatives: list[Orders]) -> np.ndarray:
        """(groups or 1, points, derivatives, modes)."""
        for orders in set(derivatives) - self._found.keys():
            self._found[orders] = self._space.basis_values(self._values, self._owners, orders)
        found = [self._found[orders] for orders in derivatives]
        return found[0][:, :, None] if len(found) == 1 else np.stack(np.broadcast_arrays(*found), axis=2)


class _Products:
    """Factors as one array, over a bucket's groups. Those that are not `busy` have none."""

    def __init__(self, factors: Factors, fields: int, points: int, precision: np.dtype) -> None:
        self._tests, self._trials = sorted({e.test for e in factors}), sorted({e.trial for e in factors})
        groups = len(next(iter(factors.values()))) // points
        self._factors = np.zeros((groups, fields, points, len(self._tests), fields, len(self._trials)), precision)
        self._used = np.zeros((groups, len(self._tests)), dtype=bool)
        for (equation, test, field, trial), factor in factors.items():
            index, factor = self._tests.index(test), factor.reshape(groups, points)
            self._factors[:, equation, :, index, field, self._trials.index(trial)] = factor
            self._used[:, index] |= factor.any(axis=1)
        self.busy = self._used.any(axis=1)

    def __call__(self, groups: np.ndarray, tests: _Tables, trials: _Tables) -> np.ndarray:
        """(groups, width, width)."""
        used = np.flatnonzero(self._used[groups].any(axis=0)).tolist() or [0]
        left, right = tests([self._tests[index] for index in used]), trials(self._trials)[:, None]
        (_, fields, points), count, modes = self._factors.shape[:3], len(groups), left.shape[3]
        factors = self._factors[groups].take(used, axis=3).reshape(count, fields, points, -1, len(self._trials))
        mixed = factors * right if len(self._trials) == 1 else factors @ right
        found = left.reshape(len(left), 1, -1, modes).mT @ mixed.reshape(count, fields, -1, fields * modes)
        return found.reshape(count, fields * modes, -1)
