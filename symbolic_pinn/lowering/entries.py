"""The named entries of a batch: one for each equation, condition, interface and `data` line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from symbolic_pinn.errors import UsageError
from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.collocation import BlockTensors, Draw, draw
from symbolic_pinn.lowering.constraints import Constraint, sharing_points
from symbolic_pinn.lowering.host import as_tensor, is_constant, is_traced, on_host, untraced
from symbolic_pinn.lowering.narrow import NarrowBoxes
from symbolic_pinn.lowering.pieces import Subdomains
from symbolic_pinn.lowering.points import as_points, located
from symbolic_pinn.lowering.quadrature import Quadratures


class BatchPart(NamedTuple):
    """One pass through the network. `present` is (N, 1), and 0 where a row of a table lacks this reading."""

    block: BlockTensors
    present: Tensor | None = None


class ReadingColumn(NamedTuple):
    """The readings of one expression. `places` holds the position among them of each row of the table, or -1."""

    readings: Draw
    places: Tensor
    complete: bool


class DataLine:
    """A `data` line. `rows` are those of its table that hold any reading."""

    def __init__(self, name: str, constraints: list[Constraint]) -> None:
        observations = [constraint.observation for constraint in constraints]
        own = [np.arange(len(each.values)) if each.rows is None else each.rows for each in observations]
        self.name, self.rows = name, np.unique(np.concatenate(own))
        self.count = max(int(self.rows[-1]) + 1, *(len(each.values) + each.missing for each in observations))
        self.columns = []
        for constraint, rows in zip(constraints, own, strict=True):
            places = np.full(self.count, -1)
            places[rows] = np.arange(len(rows))
            found = draw(constraint, 0, np.random.default_rng(0)).as_tensors()
            complete = len(rows) == self.count
            self.columns.append(ReadingColumn(found, as_tensor(places), complete))

    def draws(self, given: Any) -> list[tuple[Draw, Tensor | None]]:
        rows, found = as_tensor(given), []
        if rows.dim() != 1 or rows.is_floating_point() or rows.dtype == torch.bool:
            raise UsageError(
                f"the entry {self.name!r} has shape {tuple(rows.shape)} and type {rows.dtype}",
                fix="a `data` line's entry lists row indices, as whole numbers",
            )
        if not is_traced() and not 0 <= (seen := on_host(rows)).min() <= seen.max() < self.count:
            raise UsageError(f"the entry {self.name!r} has a row out of range", fix=f"use 0 to {self.count - 1}")
        for column in self.columns:
            places = column.places[rows.cpu().long()]
            found.append((column.readings.take(places.clamp(min=0)), None if column.complete else places[:, None] >= 0))
        return found


def in_loss(form: Form) -> list[Block]:
    """All blocks but a gauge. A solver must pick one level for a pressure, but each level solves the problem."""
    return [block for block in form.blocks if block.kind != "gauge"]


class Entries:
    """`groups` lists the names whose points are drawn together, and `data` holds the `data` lines by name."""

    def __init__(self, form: Form, pieces: Subdomains) -> None:
        self._narrow, self._pieces = NarrowBoxes(form), pieces
        self.form, self.coordinates = form, [coordinate.name for coordinate in form.coordinates]
        self.names = list(dict.fromkeys(block.name for block in in_loss(form)))
        self.rewritten = {block for block in form.blocks if form.for_loss(block) != block.residuals}
        self._constraints: dict[tuple[tuple[str, ...], bool], Constraint] = {}
        shared = sharing_points(block for block in in_loss(form) if block.kind != "data")
        self.groups = [tuple(block.name for block in blocks) for blocks in shared]
        lines: dict[str, list[Constraint]] = {}
        for block in form.of_kind("data"):
            lines.setdefault(block.name, []).append(_lowered(Constraint(form, [block])))
        self.data = {name: DataLine(name, constraints) for name, constraints in lines.items()}

    def constraint(self, names: tuple[str, ...], divided: bool = False) -> Constraint:
        blocks = [block for block in self.form.blocks if block.name in names]
        key = names, divided and not self.rewritten.isdisjoint(blocks)
        if key not in self._constraints:
            self._constraints[key] = _lowered(Constraint(self.form, blocks, key[1]))
        return self._constraints[key]

    def draws(self, interior: int, boundary: int, rng: np.random.Generator, at_start: bool = False) -> list[Draw]:
        """New points for each of `groups`. Narrow features lie where the unknowns put them now, or `at_start`."""
        constraints = [self.constraint(names) for names in self.groups]
        values = zip(
            self.form.unknowns, self.form.vector.start() if at_start else self._pieces.unknowns(), strict=False
        )
        scalars = {unknown.symbol: float(on_host(as_tensor(value)).flat[0]) for unknown, value in values}
        return [
            draw(c, interior if c.group == "pde" else boundary, rng, True, self._narrow.of(c, scalars))
            for c in constraints
        ]

    def sample(
        self, interior: int, boundary: int, data: int | None, rng: np.random.Generator, like: Tensor
    ) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for names, drawn in zip(self.groups, self.draws(interior, boundary, rng), strict=True):
            found |= dict.fromkeys(names, as_tensor(drawn.points).to(like)) if len(drawn.points) else {}
        for name, line in self.data.items():
            rows = line.rows if data is None or data >= len(line.rows) else rng.choice(line.rows, data, replace=False)
            found[name] = as_tensor(rows).to(like.device)
        return {name: found[name] for name in self.names if name in found}

    def parts(
        self, batch: Mapping[str, Any], setting: Quadratures, like: Tensor, divided: bool = False
    ) -> list[BatchPart]:
        """The entries of a user's batch. Those with the same place and the same points share a pass."""
        if not isinstance(batch, Mapping):
            raise UsageError(f"the batch is a {type(batch).__name__}", fix="pass a dict, as `problem.sample()` gives")
        for name in batch:
            if name not in self.names:
                raise UsageError(f"the problem has no entry {name!r}", fix=f"choose from {', '.join(self.names)}")
        given = {name: entry for name, entry in batch.items() if getattr(entry, "shape", (1,))[:1] != (0,)}
        parts = []
        for names in self.groups:
            waiting = {name: as_points(given[name], self.coordinates, like) for name in names if name in given}
            while waiting:
                points = next(iter(waiting.values()))
                together = tuple([name for name, other in waiting.items() if _same(points, other)])
                waiting = {name: other for name, other in waiting.items() if name not in together}
                constraint = untraced(Entries.constraint, self, together, divided)
                parts.append(BatchPart(BlockTensors(located(constraint, points.to(like)), setting, like)))
        return parts + self.readings({name: given[name] for name in self.data if name in given}, setting, like)

    def readings(self, rows: Mapping[str, Any], setting: Quadratures, like: Tensor) -> list[BatchPart]:
        return [
            BatchPart(BlockTensors(found, setting, like), None if present is None else present.to(like))
            for name in rows
            for found, present in self.data[name].draws(rows[name])
        ]


def _lowered(constraint: Constraint) -> Constraint:
    """Lowered now, since a traced step cannot do that."""
    assert constraint.lowered
    return constraint


def _same(first: Tensor, second: Tensor) -> bool:
    comparable = is_constant(first) and is_constant(second) and first.device == second.device
    return first is second or (comparable and first.equal(second))


def columns_of(constraint: Constraint) -> dict[str, tuple[int, int]]:
    """Where each entry's expressions start and stop among the constraint's."""
    names = constraint.names
    return {name: (names.index(name), names.index(name) + names.count(name)) for name in names}
