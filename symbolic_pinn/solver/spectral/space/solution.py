"""A Galerkin solution: on each time step and each element, a polynomial in time times a polynomial in space."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from symbolic_pinn.solver.spectral.space.basis import Basis, BasisValues, basis_of
from symbolic_pinn.solver.spectral.space.fields import Elements, joined, split, wrapped
from symbolic_pinn.solver.spectral.space.folding import Folding
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Context

_ENTRIES = 2**21  # of the tables that are formed at a time
AT_CENTRE = 1e-2  # of the innermost element: nearer than this, a quotient by the radius would magnify errors
_CALL = 6000  # the entries that could be gathered in the time of one more matrix product


@dataclass(frozen=True, eq=False)
class Partition:
    """Elements over the axes of space, with the Legendre products `modes` on each. An ODE has no elements."""

    elements: Elements | None
    modes: np.ndarray
    folding: Folding = field(default_factory=Folding)

    @classmethod
    def none(cls) -> Partition:
        return cls(None, np.zeros((1, 0), dtype=int))

    @cached_property
    def basis(self) -> Basis:
        return Basis(tuple(self.modes.max(axis=0).tolist()), self.modes)


@dataclass(frozen=True, eq=False)
class Segment:
    """Consecutive steps on one partition, between `times`. A steady solution is one step of degree 0.

    `values` is (steps, modes in time, elements, fields, modes in space), and `sensitivities` adds the parameters.
    """

    partition: Partition
    times: np.ndarray
    values: np.ndarray
    sensitivities: np.ndarray | None = None


class GalerkinFields:
    """Segments in the order of the run along `axis`, which is None for a steady problem."""

    kind = "galerkin"

    def __init__(self, model: Context, axis: int | None, segments: Sequence[Segment]) -> None:
        self.model, self.axis, self.segments = model, axis, segments
        self._folding = segments[0].partition.folding
        self._space = [other for other in range(len(model.coordinates)) if other not in (axis, *self._folding.dropped)]
        self._sign = 1.0 if segments[0].times[-1] > segments[0].times[0] else -1.0

    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        return self._read(points, jets, [segment.values[..., None] for segment in self.segments])[..., 0]

    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        tables = [segment.sensitivities for segment in self.segments if segment.sensitivities is not None]
        return self._read(points, jets, tables) if tables else np.zeros((len(points), len(jets), 0))

    def module(self) -> Any:
        from symbolic_pinn.solver.spectral.space.module import FieldsModule  # torch is slow to import

        return FieldsModule(self.model, self)

    def _read(self, points: np.ndarray, jets: Sequence[Jet], tables: Sequence[np.ndarray]) -> np.ndarray:
        if not len(points) * len(jets) * tables[0].shape[-1]:
            return np.zeros((len(points), len(jets), tables[0].shape[-1]))
        points = wrapped(self.model, points)
        solved = partial(self._solved, tables, places.region_of(self.model, points))
        return self._folding.unfolded(solved, self._near_centre)(points, jets)

    @cached_property
    def _near_centre(self) -> float:
        if not (rotation := self._folding.rotation):
            return 0.0
        meshes = (segment.partition.elements for segment in self.segments)
        return AT_CENTRE * min(each.high[:, self._space.index(rotation.axes[0])].min() for each in meshes if each)

    def _solved(
        self, tables: Sequence[np.ndarray], regions: np.ndarray, points: np.ndarray, jets: Sequence[Jet]
    ) -> np.ndarray:
        """At points of the part that was solved."""
        result = np.zeros((len(points), len(jets), tables[0].shape[-1]))
        times = np.zeros(len(points)) if self.axis is None else points[:, self.axis]
        for index, rows in self._by_segment(times):
            segment, table = self.segments[index], tables[index]
            steps = np.searchsorted(self._sign * segment.times[1:-1], self._sign * times[rows], side="right")
            owners = self._owners(segment.partition, points[rows], regions[rows])
            order = np.argsort(steps * table.shape[2] + owners, kind="stable")
            for start in range(0, len(order), chunk := max(256, _ENTRIES // (table.shape[4] + table[0, :, 0, 0].size))):
                some = order[start : start + chunk]
                result[rows[some]] = self._sorted(segment, table, points[rows[some]], steps[some], owners[some], jets)
        return result

    def _by_segment(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        starts = [self._sign * segment.times[0] for segment in self.segments[1:]]
        index = np.searchsorted(starts, self._sign * times, side="right")
        order = np.argsort(index, kind="stable")
        edges = np.searchsorted(index[order], np.arange(len(self.segments) + 1)).tolist()
        return ((i, order[edges[i] : edges[i + 1]]) for i in range(len(self.segments)) if edges[i + 1] > edges[i])

    def _owners(self, partition: Partition, points: np.ndarray, regions: np.ndarray) -> np.ndarray:
        if partition.elements is None:
            return np.zeros(len(points), dtype=int)
        return partition.elements.find(points[:, self._space], regions)

    def _sorted(
        self,
        segment: Segment,
        table: np.ndarray,
        points: np.ndarray,
        steps: np.ndarray,
        owners: np.ndarray,
        jets: Sequence[Jet],
    ) -> np.ndarray:
        """The jets at points that are sorted by step and element."""
        partition, result = segment.partition, np.empty((len(points), len(jets), table.shape[-1]))
        elements = partition.elements
        in_space = None if elements is None else elements.features(partition.basis, points[:, self._space], owners)
        if self.axis is not None:
            stretch = 2 / np.diff(segment.times)[steps, None]
            local = (points[:, [self.axis]] - segment.times[steps, None]) * stretch - 1
            in_time = BasisValues(basis_of((table.shape[1] - 1,)), local, stretch)
        edges = [0, *(np.flatnonzero(np.diff(steps) | np.diff(owners)) + 1).tolist(), len(points)]
        for orders in dict.fromkeys(jet.orders for jet in jets):
            columns = [column for column, jet in enumerate(jets) if jet.orders == orders]
            fields = np.array([jets[column].field for column in columns])
            when = np.ones((len(points), 1)) if self.axis is None else in_time.matrix([orders[self.axis]])
            across = [orders[axis] for axis in self._space]
            if in_space is None:
                found = np.einsum("pt,pftc->pfc", when, table[steps[:, None], :, 0, fields, 0])
            elif len(points) * len(fields) * table[0, :, 0, 0].size < _CALL * len(edges):
                gathered = table[steps[:, None], :, owners[:, None], fields]
                found = np.einsum(
                    "pt,pftc->pfc", when, (in_space.matrix(across)[:, None, None, None] @ gathered)[..., 0, :]
                )
            else:
                found = np.empty((len(points), len(fields), table.shape[-1]))
                for start, stop in zip(edges, edges[1:], strict=False):
                    own = table[steps[start], :, owners[start], fields].transpose(2, 0, 1, 3)
                    values = in_space.combine(across, slice(start, stop), own.reshape(len(own), -1))
                    found[start:stop] = np.einsum("pt,pftc->pfc", when[start:stop], values.reshape(-1, *own.shape[1:]))
            result[:, columns] = found
        return result

    def arrays(self) -> dict[str, np.ndarray]:
        parts = []
        for segment in self.segments:
            elements, moved = segment.partition.elements, segment.sensitivities
            parts.append(
                {
                    **(elements.arrays() if elements else {}),
                    "modes": segment.partition.modes.astype(np.int64),
                    "times": segment.times,
                    "values": segment.values,
                    "sensitivities": np.zeros((*segment.values.shape, 0)) if moved is None else moved,
                }
            )
        axis = np.array([-1 if self.axis is None else self.axis], dtype=np.int64)
        return joined(parts) | self._folding.arrays() | {"axis": axis}

    @classmethod
    def restore(cls, model: Context, arrays: Mapping[str, np.ndarray]) -> GalerkinFields:
        segments = [
            Segment(
                Partition(Elements.restore(part) if "cuts" in part else None, part["modes"], Folding.restore(arrays)),
                part["times"],
                part["values"],
                part["sensitivities"] if part["sensitivities"].size else None,
            )
            for part in split(arrays)
        ]
        return cls(model, None if (axis := int(arrays["axis"][0])) < 0 else axis, segments)
