"""Collocation points: where the rows of the least-squares problem are, and what they weigh."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import sympy
import torch
from torch import Tensor

from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.collocation import BlockTensors, Draw, draw
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.lowering.quadrature import Quadratures
from symbolic_pinn.solver import distributed
from symbolic_pinn.solver.network.ansatz import FIRST_INSTANT
from symbolic_pinn.solver.network.iterate import Trainable
from symbolic_pinn.solver.network.rows import Sheet
from symbolic_pinn.symbolic import places

_NEAR = 0.1  # the share of the equations' points that are moved towards a condition
_NEAREST = 1e-4  # the least fraction of the way that is left
_EARLY = 0.04  # further points before that share of the time span, as a share
_IN_FEATURES = 0.3  # further points in a block's narrow features, as a share
_LEAST_IN_FEATURE = 6
_AT_CORNERS = 0.25  # further points around singular corners, as a share
_CORNER_REACH = 0.15  # of those, as a share of the domain's shorter side
_INNERMOST = 1e-5  # the least share of that reach
_CHECKS = 32  # points of a condition that is built into the network
_BLOCK = 600_000  # numbers in one layer of a block of points


class Counts(NamedTuple):
    """Points for the equations and for each other place, and the most readings of each line."""

    interior: int
    boundary: int
    readings: float = math.inf

    def of(self, constraint: Constraint) -> float:
        return self.readings if constraint.kind == "data" else self[constraint.group != "pde"]


class Drawn(NamedTuple):
    """A draw as tensors on the device, with how much each of its points counts and a factor for its residuals."""

    draw: Draw
    importance: Tensor
    taper: Tensor

    def take(self, rows: Tensor) -> Drawn:
        return Drawn(self.draw.take(rows), self.importance[rows], self.taper[rows])


@dataclass
class PointSampler:
    """`roots` holds, for each constraint, the root of each expression's weight over its size.

    `boxes` are a constraint's narrow features, and `targets` give the values of its expressions, if not 0.
    `taper` weighs residuals by their points. Every process draws the same points and keeps its share.
    """

    model: Form
    roots: Mapping[Constraint, np.ndarray]
    setting: Quadratures
    rng: np.random.Generator
    device: torch.device
    boxes: Mapping[Constraint, np.ndarray] = field(default_factory=dict)
    targets: Mapping[Constraint, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    taper: Callable[[Constraint, np.ndarray], np.ndarray] | None = None
    corners: Sequence[np.ndarray] | np.ndarray = ()  # singular ones, in the plane
    met: Collection[Constraint] = ()  # by construction, so that a few points do
    clustered: bool = False  # at the ends of time
    sudden: bool = False  # whether the network has the root of time as an input

    def even(self, counts: Counts) -> list[Drawn]:
        """Even points, with more in narrow features and close to the conditions, where a network could hide a jump."""
        sizes = {c: _CHECKS if c in self.met else counts[c.group != "pde"] for c in self.roots}
        draws = [draw(constraint, int(size), self.rng) for constraint, size in sizes.items()]
        draws = [self._towards_ends(each) for each in draws] if self.clustered else draws
        edges = [d.points for d in draws if d.constraint.group in ("boundary", "initial") and len(d.points)]
        found = []
        for each in (each for each in draws if len(each.points)):
            inner, importance = each.constraint.group == "pde", np.ones(len(each.points))
            each, importance = self._near(each, edges) if inner and edges else (each, importance)
            each, importance = self._with_features(each, importance)
            each, importance = (
                self._with_first_instants(each, importance) if inner and self.sudden else (each, importance)
            )
            for corner in self.corners if each.constraint.kind in ("equation", "boundary") else ():
                each, importance = self._with_corner(each, importance, corner)
            taper = self.taper(each.constraint, each.points) if self.taper else np.ones(len(importance))
            arrays = [
                None if a is None else torch.tensor(a, device=self.device) for a in (*each[1:], importance, taper)
            ]
            found.append(Drawn(Draw(each.constraint, *arrays[:-2]), *arrays[-2:]))  # type: ignore[arg-type]
        return found

    def _towards_ends(self, found: Draw) -> Draw:
        """Nearly Chebyshev's density, without which a least-squares series is loose at the last instant."""
        constraint, time = found.constraint, self.model.time
        free = constraint.kind != "data" and not constraint.place.without and constraint.place.where is sympy.true
        if (
            time is not None
            and free
            and time not in dict(constraint.place.pinned)
            and not self.model.coordinates[time].periodic
        ):
            low, high = self.model.low[time], self.model.high[time]
            share = (found.points[:, time] - low) / (high - low)
            found.points[:, time] = low + (high - low) * (0.1 * share + 0.45 * (1 - np.cos(math.pi * share)))
        return found

    def _near(self, found: Draw, edges: Sequence[np.ndarray]) -> tuple[Draw, np.ndarray]:
        count, rng = int(_NEAR * len(found.points)), self.rng
        points, importance = found.points.copy(), np.ones(len(found.points))
        if count and not any(term.rule for term in found.constraint.lowered[0].sums):
            rows = rng.choice(len(points), count, replace=False)
            targets = rng.permutation(np.concatenate([rng.choice(edge, count) for edge in edges]))[:count]
            left = _NEAREST ** rng.random(count)
            moved = targets + left[:, None] * (points[rows] - targets)
            kept = places.contains(self.model, moved, 0.0) & places.selects(self.model, found.constraint.place, moved)
            points[rows[kept]], importance[rows[kept]] = moved[kept], left[kept]
        return found._replace(points=points), importance

    def _with_features(self, found: Draw, importance: np.ndarray) -> tuple[Draw, np.ndarray]:
        """Each point counts inversely to the density of all the draws at it (Veach's balance heuristic)."""
        boxes, place, model = self.boxes.get(found.constraint, ()), found.constraint.place, self.model
        if not len(boxes):
            return found, importance
        count = max(_LEAST_IN_FEATURE, int(_IN_FEATURES * len(importance) / len(boxes)))
        measure = places.sample(model, place, 16, self.rng).weights.sum()
        parts = [(box, places.sample(model, place, count, self.rng, within=box)) for box in boxes]
        parts = [(box, part) for box, part in parts if len(part.points) and part.weights.sum() > 0]
        points = np.concatenate([found.points, *(part.points for _, part in parts)])
        density = np.ones(len(points))
        for (low, high), part in parts:
            inside = ((points >= low) & (points <= high) | (low == high)).all(axis=1)
            density += inside * len(part.points) / part.weights.sum() * measure / len(importance)
        if found.normals is not None:
            more = [np.zeros_like(part.points) if part.normals is None else part.normals for _, part in parts]
            found = found._replace(normals=np.concatenate([found.normals, *more]))
        importance = np.pad(importance, (0, len(points) - len(importance)), constant_values=1)
        return found._replace(points=points), importance / density

    def _with_first_instants(self, found: Draw, importance: np.ndarray) -> tuple[Draw, np.ndarray]:
        """Adds points whose ages are even in the logarithm. Without them a network could drop its start at once."""
        model, count = self.model, math.ceil(_EARLY * len(importance))
        more, span = found.take(self.rng.choice(len(importance), count)), math.log(_NEAREST / FIRST_INSTANT)
        ages = _NEAREST * np.exp(-span * (np.arange(count) + self.rng.random()) / count)
        more.points[:, model.time] = model.low[model.time] + ages * (model.high - model.low)[model.time]
        kept = places.selects(model, found.constraint.place, more.points)
        weights = ages[kept] * span * importance.sum() / count
        return found._replace(points=np.concatenate([found.points, more.points[kept]])), np.append(importance, weights)

    def _with_corner(self, found: Draw, importance: np.ndarray, corner: np.ndarray) -> tuple[Draw, np.ndarray]:
        """Adds points whose distances from a corner are even in the logarithm, by shrinking the nearest ones.

        Without them a network could hide a field that grows without bound towards the corner.
        """
        model, constraint, space = self.model, found.constraint, self.model.space
        reach, dimension = _CORNER_REACH * (model.high - model.low)[space].min(), 1 + (constraint.group == "pde")
        near = np.flatnonzero((np.linalg.norm(found.points[:, space] - corner, axis=1) < reach) & (importance > 0.5))
        if not len(near):
            return found, importance
        count = math.ceil(_AT_CORNERS * importance.sum() / len(self.corners)) + _LEAST_IN_FEATURE
        more, scales = (
            found.take(self.rng.choice(near, count)),
            _INNERMOST ** ((np.arange(count) + self.rng.random()) / count),
        )
        more.points[:, space] = corner + scales[:, None] * (more.points[:, space] - corner)
        kept = places.selects(model, constraint.place, more.points, more.normals)
        more = more.take(kept & (places.contains(model, more.points, 0.0) | (dimension == 1)))
        points = np.concatenate([found.points, more.points])
        normals = None if found.normals is None else np.concatenate([found.normals, more.normals])
        share = np.linalg.norm(points[:, space] - corner, axis=1) / reach
        crowding = count / len(near) / (-dimension * math.log(_INNERMOST))
        density = 1 + crowding * (share.clip(_INNERMOST, 1) ** -dimension - 1)
        importance = np.pad(importance, (0, len(more.points)), constant_values=1)
        return found._replace(points=points, normals=normals), importance / density

    def sheets(self, drawn: Sequence[Drawn], iterate: Trainable, small: bool = False) -> list[Sheet]:
        """This process's share, in blocks that fit in a cache. `small` ones suit a backward pass for each row."""
        like, sheets = iterate.vector, []
        readings = sum(len(found.importance) for found in drawn if found.draw.constraint.kind == "data")
        for found, importance, taper in drawn:
            constraint, mine = found.constraint, distributed.share(len(importance))
            count = readings if constraint.kind == "data" else importance.sum()
            roots = ((importance / count).sqrt() * taper)[:, None] * like.new_tensor(self.roots[constraint])
            size = self._block_size(constraint, iterate, small)
            for start in range(mine.start, mine.stop, size):
                rows = slice(start, min(start + size, mine.stop))
                some = found.take(rows)
                targets = self.targets[constraint](some.points) if constraint in self.targets else 0.0
                sheets.append(Sheet(BlockTensors(some, self.setting, like), roots[rows], targets))
        return sheets

    def _block_size(self, constraint: Constraint, iterate: Trainable, small: bool) -> int:
        lowered, roomy = constraint.lowered[0], 1 if iterate.vector.is_cpu else 32
        if small or any(term.rule and (term.shared != [] or not term.same_weights) for term in lowered.sums):
            return 64 * math.isqrt(roomy)
        channels = max((len(read.plan.channels) for read in lowered.reads), default=1)
        widest = max((len(weight) for weight in iterate.net.parameters() if weight.dim()), default=1)
        return roomy * int(np.clip(_BLOCK // (channels * widest), 256, 4096))
