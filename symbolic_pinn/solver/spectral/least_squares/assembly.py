"""One slab's rows as functions of its weights: residual, Jacobian, and the scales that make rows comparable."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from symbolic_pinn.solver.kernels import ParameterValues, Values, site_values
from symbolic_pinn.solver.spectral.least_squares.design import Design, Orders
from symbolic_pinn.solver.spectral.least_squares.rows import Part, RowBlock
from symbolic_pinn.solver.spectral.least_squares.statement import Statement
from symbolic_pinn.solver.spectral.linalg.frontal_qr import EliminationTree
from symbolic_pinn.solver.spectral.space.basis import Basis
from symbolic_pinn.solver.spectral.space.fields import Elements
from symbolic_pinn.solver.spectral.undefined import Undefined, undefined_in

_BATCH = 300_000  # entries of the Jacobian that are formed at a time, to stay in cache
_BOOST, _MOST_BOOST = 10, 1e3  # the weight of a mean, for a cell as large as its slab and at most


@dataclass
class Linearisation:
    """`factors` holds each site's derivatives by its jets, which is the Jacobian without its features.

    `sizes[g, f]` is how much the rows of group g change when field f varies by 1 across a cell.
    """

    residual: np.ndarray
    factors: list[np.ndarray]
    slopes: np.ndarray  # (rows, parameters)
    sizes: np.ndarray


class PartAtPoints:
    """A part with its points in the order of their elements, and the run of entries that it fills."""

    def __init__(self, system: Assembly, block: RowBlock, part: Part, start: int) -> None:
        elements, order = system.elements, np.argsort(part.nodes.elements, kind="stable")
        self.block, self.kernel, self.nodes, self.count = block, part.kernel, part.nodes.take(order), len(order)
        self.rows = order if part.rows is None else part.rows[order]
        self.factor = part.factor[order] if isinstance(part.factor, np.ndarray) else np.full(self.count, part.factor)
        self.entries = slice(start, start + block.outputs * self.count)
        points, owners, _, normals, _ = self.nodes
        self.values = site_values(system.statement.model, points, elements.region[owners], normals)
        self.design = Design(elements, system.basis, points, owners)
        self.waves = {orders: (system.waves**orders).prod(axis=1)[owners] for _, orders, *_ in self.kernel.jets}

    def bound(self, weights: np.ndarray, setting: ParameterValues) -> Values:
        jets = [self.design.values(orders, weights[:, field]) for field, orders, *_ in self.kernel.jets]
        if setting.stretch != 1:
            jets = [each * setting.stretch ** sum(jet.orders) for each, jet in zip(jets, self.kernel.jets, strict=True)]
        return self.kernel.bind(setting, self.values, jets)

    def linearised(self, bound: Values, setting: ParameterValues) -> tuple[np.ndarray, np.ndarray]:
        values, factors = self.kernel.linearised(setting, bound, self.count)
        if setting.stretch != 1:
            for _, _, orders, factor in self.terms(factors):
                factor *= setting.stretch ** sum(orders)
        return values, np.where(np.isfinite(factors), factors, 0.0)

    def terms(self, factors: np.ndarray) -> Iterator[tuple[int, int, Orders, np.ndarray]]:
        """Each derivative as its output, field, orders and values."""
        for (output, column, _), factor in zip(self.kernel.by_input, factors, strict=True):
            yield output, self.kernel.jets[column].field, self.kernel.jets[column].orders, factor


class Assembly:
    """Entries are kernels' values at nodes; rows are sums of entries; a slot is a row's share in one element.

    Each group of rows has one more row, its mean. An error in a mean is a leak that spreads over the whole domain,
    however small the cell, so means count for more.
    """

    def __init__(self, statement: Statement, elements: Elements, basis: Basis, blocks: list[RowBlock]) -> None:
        self.statement, self.elements, self.basis, self.blocks = statement, elements, basis, blocks
        size = (elements.mesh.highs - elements.mesh.lows)[elements.cell]
        # Derivatives are scaled by the wave number of a cell's higher features, less so where orders are high.
        orders = statement.orders.max(axis=0)
        self.waves = (
            np.pi * (np.array(basis.degrees) / np.pi) ** np.where(orders > 2, 1.2 / np.maximum(orders, 1), 1.0) / size
        )
        others = [[axis for axis in range(basis.dimension) if axis not in axes] for axes in statement.axes]
        self.free = np.array([~basis.modes[:, axes].any(axis=1) for axes in others])
        self._columns, self._whole = (
            [0, *self.free.sum(axis=1).cumsum().tolist()],
            [bool(own.all()) for own in self.free],
        )
        self.sites: list[PartAtPoints] = []
        self.runs: list[slice] = []  # each block's rows, without the means
        self._index(*self._number())

    def _number(self) -> tuple[np.ndarray, ...]:
        """For each entry its row, element and factor; notes each row's group, weight and kind on the way."""
        entries, rows = [], []
        row = group = entry = 0
        for index, block in enumerate(self.blocks):
            count, output = len(block.weights), np.arange(block.outputs)[:, None]
            for part in block.parts:
                self.sites.append(site := PartAtPoints(self, block, part, entry))
                entry = site.entries.stop
                own = (row + count * output + site.rows).ravel()
                entries.append(
                    [own, *(np.concatenate([a] * block.outputs) for a in (site.nodes.elements, site.factor))]
                )
            groups = (group + block.groups * output + block.group).ravel()
            rows.append([groups, np.tile(block.weights, block.outputs), np.full(len(groups), index)])
            self.runs.append(slice(row, row + len(groups)))
            row, group = row + len(groups), group + block.groups * block.outputs
        self.plain_rows, self.groups = row, group
        self.row_group, self._row_weight, row_block = map(np.concatenate, zip(*rows, strict=True))
        self.group_kind = np.empty(group, dtype="U8")
        self.group_kind[self.row_group] = np.array([block.kind for block in self.blocks])[row_block]
        self.soft = (self.group_kind == "data") | (self.group_kind == "prior")  # rows that need not vanish
        return tuple(map(np.concatenate, zip(*entries, strict=True)))

    def _index(self, row: np.ndarray, element: np.ndarray, factor: np.ndarray) -> None:
        self._entry_row, self._entry_element, self._entry_factor = row, element, factor
        self._entry_group = group = self.row_group[row]
        self._entry_share = np.abs(factor) * self._row_weight[row]
        self._root = np.sqrt(self._row_weight)
        counts = np.bincount(self.row_group, minlength=self.groups)
        averaged = (counts > 1) & ~self.soft
        self._averaged = np.flatnonzero(averaged)
        self.rows = self.plain_rows + len(self._averaged)
        mean_row, twice = self.plain_rows + averaged.cumsum() - 1, np.flatnonzero(averaged[group])
        rows, elements = np.concatenate([row, mean_row[group[twice]]]), np.concatenate([element, element[twice]])
        factors = np.concatenate([factor * self._root[row], (factor * self._row_weight[row])[twice]])
        keys, slot = np.unique(elements * self.rows + rows, return_inverse=True)
        slot_element, self._slot_row = np.divmod(keys, self.rows)
        # Entries are renumbered so that each batch of elements has a run of them, as it has of slots.
        per_element = np.bincount(element, minlength=len(self.elements))
        self._entries_before = per_element.cumsum() - per_element
        batch = self._entries_before * self._columns[-1] // _BATCH
        self._batches = [*np.flatnonzero(np.diff(batch, prepend=-1)).tolist(), len(batch)]
        position = np.empty(len(row), dtype=int)
        position[np.argsort(batch[element], kind="stable")] = np.arange(len(row))
        order = np.argsort(slot, kind="stable")
        self._shares = factors[order], np.concatenate([position, position[twice]])[order], slot[order]
        self._share_edges = np.searchsorted(slot[order], np.arange(len(keys) + 1))
        self._chain = np.sqrt(np.bincount(self._slot_row, minlength=self.rows))
        self._first_slot = np.zeros(self.rows, dtype=int)
        self._first_slot[self._slot_row] = np.arange(len(keys))
        self._emphasis = self._boosts(counts)
        self.plan = EliminationTree(slot_element, self._slot_row, self.elements.depths, int(self._columns[-1]))

    def _boosts(self, counts: np.ndarray) -> np.ndarray:
        """The extra weight of each row: large for means, and for rows that stand alone."""
        mesh = self.elements.mesh
        thin = ((mesh.high - mesh.low) / (mesh.highs - mesh.lows)).max(axis=1)[self.elements.cell]
        self._thinness = np.zeros(self.groups)
        np.maximum.at(self._thinness, self._entry_group, thin[self._entry_element])
        boost = np.minimum(_BOOST * self._thinness, _MOST_BOOST if self.basis.dimension > 1 else 1e6)
        alone = (counts == 1) & ~self.soft
        return np.concatenate([np.where(alone, boost, 1.0)[self.row_group], boost[self._averaged]])

    def _rows(self, entries: np.ndarray, targets: np.ndarray | float) -> np.ndarray:
        plain = (np.bincount(self._entry_row, self._entry_factor * entries, self.plain_rows) - targets) * self._root
        return np.concatenate([plain, np.bincount(self.row_group, plain * self._root)[self._averaged]])

    def residual(self, weights: np.ndarray, setting: ParameterValues, targets: np.ndarray) -> np.ndarray:
        """`targets` holds what each row should equal in its first column, then its derivatives by the parameters."""
        entries = [site.kernel.values(setting, site.bound(weights, setting), site.count).ravel() for site in self.sites]
        with np.errstate(all="ignore"):
            return self._rows(np.concatenate(entries), targets[:, 0])

    def undefined(self, weights: np.ndarray, setting: ParameterValues) -> Undefined:
        """The error that names the term that is not finite."""
        for site in self.sites:
            bound = site.bound(weights, setting)
            values = site.kernel.values(setting, bound, site.count)
            if error := undefined_in(site.kernel, setting, bound, values, site.block.spans):
                return error
        return Undefined("the fields grew past the range of floating-point numbers")

    def unscaled(self, residual: np.ndarray) -> np.ndarray:
        """The rows without their quadrature weights, as `targets` has them."""
        return residual[: self.plain_rows] / np.maximum(self._root, 1e-300)

    def linearised(self, weights: np.ndarray, setting: ParameterValues, targets: np.ndarray) -> Linearisation:
        count, parameters = len(self._entry_row), targets.shape[1] - 1
        entries, found = np.empty(count), []
        squares, slopes = np.zeros((self.statement.fields, count)), np.zeros((parameters, count))
        with np.errstate(all="ignore"):
            for site in self.sites:
                bound = site.bound(weights, setting)
                values, factors = site.linearised(bound, setting)
                entries[site.entries] = values.ravel()
                found.append(factors)
                for output, field, orders, factor in site.terms(found[-1]):
                    squares[field, site.entries].reshape(-1, site.count)[output] += (factor * site.waves[orders]) ** 2
                if parameters and (own := site.kernel.parameter_slopes(setting, bound, site.count)) is not None:
                    slopes[:, site.entries] = np.where(np.isfinite(own), own, 0.0).reshape(-1, parameters).T
            sizes = [np.bincount(self._entry_group, self._entry_share * np.sqrt(each), self.groups) for each in squares]
            columns = np.array([self._rows(each, targets[:, 1 + i]) for i, each in enumerate(slopes)])
            residual = self._rows(entries, targets[:, 0])
            return Linearisation(residual, found, columns.reshape(-1, self.rows).T, np.array(sizes).T)

    def local_scales(self, sizes: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """(elements, fields) scales. A field is not small where every equation weighs it against much larger terms."""
        local = np.tile(scales, (len(self.elements), 1))
        if len(scales) > 1:
            groups, first = np.unique(self._entry_group, return_index=True)
            inner = self.group_kind[groups] == "pde"
            own = sizes[groups[inner]]
            terms = (own * scales) ** 2
            others = np.sqrt(np.maximum(terms.sum(axis=1, keepdims=True) - terms, 0.0))
            balance = np.full(local.shape, np.inf)
            np.minimum.at(
                balance,
                self._entry_element[first[inner]],
                np.divide(others, own, np.full_like(own, np.inf), where=own > 0),
            )
            local = np.maximum(local, 0.1 * np.where(np.isfinite(balance), balance, 0.0))
        return local

    def group_weights(self, state: Linearisation, local: np.ndarray) -> np.ndarray:
        """One over the size of each group's terms."""
        owner = np.zeros(self.groups, dtype=int)
        owner[self._entry_group] = self._entry_element
        sizes = np.linalg.norm(state.sizes * local[owner], axis=1)
        if not sizes.all():
            misfit = np.sqrt(np.bincount(self.row_group, state.residual[: self.plain_rows] ** 2))
            sizes = np.where(sizes > 0, sizes, np.where(misfit > 0, misfit, np.inf))
        return 1 / sizes

    def row_weights(self, group_weights: np.ndarray) -> np.ndarray:
        return np.concatenate([group_weights[self.row_group], group_weights[self._averaged]]) * self._emphasis

    def weighted(
        self, state: Linearisation, row_weights: np.ndarray, sides: np.ndarray, elements: range
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The slots of each of the elements: their Jacobian, and the rows' `sides`, which go to one slot each."""
        weights = row_weights * self._chain  # links split a row's weight, so restore it
        placed = np.zeros((len(self._slot_row), sides.shape[1]))
        placed[self._first_slot] = sides * weights[:, None]
        factors, columns, slots = self._shares
        factors, edges = factors * weights[self._slot_row][slots], self.plan.edges.tolist()
        for start, stop in pairwise(self._batches):
            if stop <= elements.start or start >= elements.stop:
                continue
            entries, pointers = self._entries(state, start, stop), self._share_edges[edges[start] : edges[stop] + 1]
            run = slice(pointers[0], pointers[-1])
            shares = factors[run], columns[run] - self._entries_before[start], pointers - pointers[0]
            matrix = sparse.csr_array(shares, shape=(len(pointers) - 1, len(entries))) @ entries
            for low, high in pairwise(edges[max(start, elements.start) : min(stop, elements.stop) + 1]):
                yield matrix[low - edges[start] : high - edges[start]], placed[low:high]

    def _entries(self, state: Linearisation, start: int, stop: int) -> np.ndarray:
        """The Jacobian of the entries in a batch of elements."""
        runs = [slice(*site.nodes.elements.searchsorted((start, stop)).tolist()) for site in self.sites]
        sizes = [(run.stop - run.start) * site.block.outputs for site, run in zip(self.sites, runs, strict=True)]
        matrix, row = np.zeros((sum(sizes), self.plan.width)), 0
        for site, factors, run, size in zip(self.sites, state.factors, runs, sizes, strict=True):
            if size:
                block, row = matrix[row : row + size].reshape(site.block.outputs, -1, self.plan.width), row + size
                features = {orders: site.design.rows(orders, run) for orders in site.waves}
                for output, field, orders, factor in site.terms(factors):
                    own = features[orders] if self._whole[field] else features[orders][:, self.free[field]]
                    block[output, :, self._columns[field] : self._columns[field + 1]] += factor[run, None] * own
        return matrix

    def gradient(self, state: Linearisation, row_weights: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """(elements, width): the slope of half the weighted squares of a residual."""
        pulls, means = row_weights**2 * residual, np.zeros(self.groups)
        means[self._averaged] = pulls[self.plain_rows :]
        pulls = pulls[: self.plain_rows] * self._root + means[self.row_group] * self._row_weight
        pulls, total = pulls[self._entry_row] * self._entry_factor, np.zeros((len(self.elements), *self.free.shape))
        for site, factors in zip(self.sites, state.factors, strict=True):
            own = pulls[site.entries].reshape(-1, site.count)
            sums: dict[tuple[int, Orders], np.ndarray] = {}
            for output, field, orders, factor in site.terms(factors):
                sums[field, orders] = sums.get((field, orders), 0.0) + factor * own[output]
            for (field, orders), values in sums.items():
                site.design.add_transposed(orders, values, total[:, field])
        return total[:, self.free]

    def unpacked(self, columns: np.ndarray) -> np.ndarray:
        """From (elements, width, ...) to (elements, fields, features, ...)."""
        weights = np.zeros((len(columns), *self.free.shape, *columns.shape[2:]))
        weights[:, self.free] = columns
        return weights

    def misfits(self, residual: np.ndarray, group_weights: np.ndarray) -> tuple[np.ndarray, dict[str, float]]:
        """Each element's scaled residual, without the readings, and the mean square of each kind of row."""
        squares = np.bincount(self.row_group, residual[: self.plain_rows] ** 2) * group_weights**2
        kinds = {str(kind): float(squares[self.group_kind == kind].mean()) for kind in set(self.group_kind.tolist())}
        squares[self.soft] = 0.0
        if self.basis.dimension == 1 and not self.statement.march:  # a kink tilts the whole line, however small a cell
            squares *= np.where(self.group_kind == "facet", np.maximum(0.01 * self._thinness, 1.0) ** 2, 1.0)
        shares = (
            self._entry_share / np.maximum(np.bincount(self._entry_group, self._entry_share), 1e-300)[self._entry_group]
        )
        return np.sqrt(np.bincount(self._entry_element, shares * squares[self._entry_group], len(self.elements))), kinds
