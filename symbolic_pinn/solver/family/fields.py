"""The fields of a family: those of its members, interpolated along the continuous parameters."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symbolic_pinn.ir.unknowns import ParameterVector
from symbolic_pinn.solver.family.sparse_grid import SparseGrid
from symbolic_pinn.solver.result import NearbySolve, SolvedFields
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.families.members import Values
from symbolic_pinn.symbolic.families.points import combination_of, combinations, groups, listed_axes
from symbolic_pinn.symbolic.model import Context, Model

_ENTRIES = 2**21  # of the weights that are formed at a time


class Member(NamedTuple):
    """One solve: the parameters' values, its fields, its own unknowns, and its verdict."""

    values: Values
    fields: SolvedFields
    parameters: np.ndarray
    converged: bool
    error: float
    message: str
    shifted: Mapping[int, tuple[NearbySolve, ...]]

    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        slopes = self.fields.sensitivities(points, jets)
        for entry, (below, above) in self.shifted.items():
            rise = above.fields.jets(points, jets) - below.fields.jets(points, jets)
            slopes[..., entry] = rise / (above.parameters - below.parameters)[entry]
        return slopes


class Cell(NamedTuple):
    """A box of the continuous parameters, with a member at each node of its grid."""

    grid: SparseGrid
    members: Sequence[Member]


class FamilyFields:
    """`cells` tile the continuous parameters, for each combination of the listed ones. What is not solved is NaN."""

    kind = "family"

    def __init__(self, model: Context, layout: ParameterVector, cells: Sequence[Sequence[Cell]]) -> None:
        self.model, self.layout, self.cells = model, layout, cells
        self._listed = listed_axes(model)
        self._ranged = [axis for axis in model.parameters if axis not in self._listed]
        self._own = [axis for axis in range(len(model.coordinates)) if axis not in model.parameters]

    @classmethod
    def of_members(cls, model: Context, layout: ParameterVector, members: Iterable[Member]) -> FamilyFields:
        """Each member stands for its whole experiment, with no change along the continuous parameters."""
        fields = cls(model, layout, [])
        listed, ranged = [model.coordinates[axis] for axis in fields._listed], fields._ranged
        grid = SparseGrid(model.low[ranged], model.high[ranged], np.zeros(len(ranged), bool), ((0,) * len(ranged),))
        slots = [model.parameters.index(axis) for axis in fields._listed]
        own = {tuple(member.values[slot] for slot in slots): [Cell(grid, [member])] for member in members}
        return cls(model, layout, [own.get(key, []) for key in combinations(listed)])

    @property
    def members(self) -> dict[Values, Member]:
        return {member.values: member for cells in self.cells for cell in cells for member in cell.members}

    def jets(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        result, own = np.zeros((len(points), len(jets))), self._own_jets(jets)
        for rows, member, weights in self._terms(points, jets):
            result[rows] += weights * member.fields.jets(points[rows][:, self._own], own) if member else np.nan
        return result

    def sensitivities(self, points: np.ndarray, jets: Sequence[Jet]) -> np.ndarray:
        result, own = np.zeros((len(points), len(jets), self.layout.size)), self._own_jets(jets)
        for rows, member, weights in self._terms(points, jets) if jets else ():
            if member and (slopes := member.sensitivities(points[rows][:, self._own], own)).size:
                columns = self.layout.of_member(member.values)
                result[np.ix_(rows, np.arange(len(jets)), columns)] += weights[..., None] * slopes[..., : len(columns)]
        return result

    def module(self) -> Any:
        from symbolic_pinn.solver.spectral.space.module import FieldsModule  # torch is slow to import

        return FieldsModule(self.model, self)

    def _own_jets(self, jets: Sequence[Jet]) -> list[Jet]:
        return [Jet(jet.field, tuple(jet.orders[axis] for axis in self._own)) for jet in jets]

    def _terms(self, points: np.ndarray, jets: Sequence[Jet]) -> Iterator[tuple[np.ndarray, Member | None, np.ndarray]]:
        """Rows of the points, a member, and the (rows, jets) weights of its fields there."""
        orders = [tuple(jet.orders[axis] for axis in self._ranged) for jet in jets]
        flat = np.array([not any(jet.orders[axis] for axis in self._listed) for jet in jets], dtype=float)
        for rows, cell in self._by_cell(points) if jets else ():
            if not (cell and cell.members):
                yield rows, None, flat
                continue
            for start in range(0, len(rows), chunk := max(1024, _ENTRIES // len(cell.members))):
                some = rows[start : start + chunk]
                weights = {own: cell.grid.weights(points[some][:, self._ranged], own) for own in set(orders)}
                for index, member in enumerate(cell.members):
                    yield some, member, flat * np.column_stack([weights[own][:, index] for own in orders])

    def _by_cell(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, Cell | None]]:
        listed = [self.model.coordinates[axis] for axis in self._listed]
        for experiment, rows in groups(combination_of(listed, points[:, self._listed])):
            cells, index = self.cells[experiment], np.zeros(len(rows), int)
            if len(cells) > 1:
                inside = np.clip(points[rows], self.model.low, self.model.high)[:, self._ranged]
                sides, nearest = (self.model.high - self.model.low)[self._ranged], np.full(len(rows), np.inf)
                for number, (grid, _) in enumerate(cells):  # they leave a gap of rounding's size at a break
                    distance = (abs(inside - np.clip(inside, grid.low, grid.high)) / sides).sum(axis=1)
                    index[distance <= nearest], nearest = number, np.fmin(nearest, distance)
            for number, own in groups(index):
                yield rows[own], cells[number] if cells else None

    def arrays(self) -> dict[str, np.ndarray]:
        members, arrays, kinds = self.members, {}, list[str]()
        number = {values: index for index, values in enumerate(members)}

        def kept(fields: SolvedFields, parameters: np.ndarray) -> list[Any]:
            arrays.update({f"{len(kinds)}/{name}": array for name, array in fields.arrays().items()})
            kinds.append(fields.kind)
            return [len(kinds) - 1, parameters.tolist()]

        def described(cell: Cell) -> list[Any]:
            box = [array.tolist() for array in (cell.grid.low, cell.grid.high, cell.grid.logarithmic)]
            return [box, cell.grid.levels, [number[member.values] for member in cell.members]]

        index = {
            "members": [
                {
                    "values": m.values,
                    "solved": kept(m.fields, m.parameters),
                    "verdict": [bool(m.converged), float(m.error), m.message],
                    "shifted": [
                        [int(i), *(kept(s.fields, s.parameters) for s in sides)] for i, sides in m.shifted.items()
                    ],
                }
                for m in members.values()
            ],
            "cells": [list(map(described, cells)) for cells in self.cells],
            "kinds": kinds,
        }
        return arrays | {"index": np.frombuffer(json.dumps(index).encode(), dtype=np.uint8)}

    @classmethod
    def restore(
        cls,
        model: Model,
        layout: ParameterVector,
        arrays: Mapping[str, np.ndarray],
        restore_member: Callable[[str, Model, dict[str, np.ndarray]], SolvedFields],
    ) -> FamilyFields:
        index, own = json.loads(arrays["index"].tobytes()), dict[str, dict[str, np.ndarray]]()
        for key, array in arrays.items():
            number, _, name = key.partition("/")
            own.setdefault(number, {})[name] = array

        def member(entry: dict[str, Any]) -> Member:
            plain = model.members.member(values := tuple(entry["values"]))

            def solved(number: int, parameters: list[float]) -> NearbySolve:
                return NearbySolve(
                    np.array(parameters), restore_member(index["kinds"][number], plain, own[str(number)])
                )

            shifted = {i: tuple(solved(*side) for side in sides) for i, *sides in entry["shifted"]}
            (parameters, fields), (converged, error, message) = solved(*entry["solved"]), entry["verdict"]
            return Member(values, fields, parameters, converged, error, message, shifted)

        members = list(map(member, index["members"]))

        def cell(box: list[Any], levels: list[list[int]], numbers: list[int]) -> Cell:
            low, high, logarithmic = np.array(box, dtype=float)
            grid = SparseGrid(low, high, logarithmic > 0, tuple(map(tuple, levels)))
            return Cell(grid, [members[number] for number in numbers])

        return cls(model, layout, [[cell(*each) for each in cells] for cells in index["cells"]])
