"""A box of the coordinates in which given expressions are bounded, sampled and searched."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from symbolic_pinn.geometry import Shape
from symbolic_pinn.symbolic.expr.atoms import Call
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.intervals import Interval
from symbolic_pinn.symbolic.expr.nodes import facts, find, has
from symbolic_pinn.symbolic.expr.program import Function
from symbolic_pinn.symbolic.features.covering import Cover, cover, scattered
from symbolic_pinn.symbolic.features.enclosure import Enclosure
from symbolic_pinn.symbolic.features.leaves import shape_bounds
from symbolic_pinn.symbolic.model import Context, UnknownFunction

_CENTRED_FROM = 256  # boxes at once: the natural bounds are failing to prune, and the mean-value form is worth its cost
_NEWTON_STEPS = 3  # that carry a point onto the boundary
_STEP = 1e-10  # of the coordinates' size, for the difference that stands in for a normal
_ON = 1e-3  # of a box's size: a point that has come this near to the boundary is on it
_AT_CORNER = 2e-7  # of the shape: a patch that ends this near is meant to end there, as `abs(x + y - 1) < 1e-9` is
_GRID = 8  # parts of each side of a box, in the search for the ends of a patch
_MOST_ENDS = 512  # boxes in that search; with more, the test's edge grazes the boundary, and samples must decide

_enclosure = lru_cache(maxsize=256)(lambda exprs, functions: Enclosure(exprs, functions))


@lru_cache(maxsize=1024)
def _uses(expr: sympy.Basic) -> Counter[sympy.Symbol]:
    return Counter([expr]) if expr.is_Symbol else sum(map(_uses, expr.args), Counter())


@dataclass(frozen=True, eq=False)
class Window:
    """`extent` holds the (2, coordinates) corners, and `values` the symbols that are fixed, flat axes among them.

    Sets are cut to `shape`, or with `boundary` to its boundary. `functions` evaluate `context.functions`.
    """

    context: Context
    extent: np.ndarray
    values: Mapping[sympy.Basic, float]
    functions: Sequence[Function | None]
    shape: Shape | None = None
    boundary: bool = False

    def axes(self, expr: sympy.Basic) -> list[int] | None:
        """The axes along which an expression varies. None if it needs a field, or a function that is not at hand."""
        symbols = facts(expr).symbols - self.values.keys()
        axes = [axis for axis, c in enumerate(self.context.coordinates) if c.symbol in symbols]
        entries = ((self.context.functions[call.index], self.functions[call.index]) for call in find(expr, Call))
        absent = any(function is None or isinstance(entry, UnknownFunction) for entry, function in entries)
        return None if absent or len(axes) < len(symbols) else axes

    def repeats(self, expr: sympy.Basic) -> bool:
        """Whether a coordinate occurs twice, so that the bounds may be too wide."""
        return any(count > 1 and symbol not in self.values for symbol, count in _uses(expr).items())

    def _symbols(self, axes: Sequence[int]) -> list[sympy.Symbol]:
        return [self.context.coordinates[axis].symbol for axis in axes]

    def _enclosure(self, *exprs: sympy.Basic) -> Enclosure:
        return _enclosure(exprs, tuple(self.context.functions))

    def at(self, expr: sympy.Basic, axes: Sequence[int], points: np.ndarray) -> np.ndarray:
        """The values at (..., axes) points."""
        columns = dict(zip(self._symbols(axes), points.reshape(-1, len(axes)).T, strict=True))
        values = self._enclosure(expr).program({**self.values, **columns}, self.functions)[0]  # type: ignore[arg-type]
        return np.broadcast_to(values, points[..., 0].size).reshape(points.shape[:-1])

    def bounds(self, expr: sympy.Basic, axes: Sequence[int], low: np.ndarray, high: np.ndarray) -> Interval:
        """The bounds over (..., axes) boxes."""
        symbols = self._symbols(axes)
        ranges = {**self.values, **{symbol: (low[..., i], high[..., i]) for i, symbol in enumerate(symbols)}}
        natural = self._enclosure(expr)(ranges)[0]
        smooth = isinstance(expr, sympy.Expr) and not facts(expr).switches and not find(expr, Call)
        if low[..., 0].size < _CENTRED_FROM or not smooth or not self.repeats(expr):
            return natural
        slopes = self._enclosure(*(partial_derivative(expr, symbol) for symbol in symbols))(ranges)
        with np.errstate(all="ignore"):
            reach = sum(np.maximum(-slope.low, slope.high) * (high - low)[..., i] / 2 for i, slope in enumerate(slopes))
            middle = self.at(expr, axes, (low + high) / 2)
            return Interval(np.fmax(natural.low, middle - reach), np.fmin(natural.high, middle + reach))

    def range(self, expr: sympy.Expr, axes: Sequence[int]) -> tuple[float, float]:
        low, high = self.bounds(expr, axes, *self.extent[:, axes])
        return float(low), float(high)

    def usual_range(self, expr: sympy.Expr, axes: Sequence[int]) -> tuple[float, float]:
        """That on random points. A sum over many axes nears its bounds only in corners that have no volume."""
        low, high = self.extent[:, axes]
        values = self.at(expr, axes, low + (high - low) * scattered(len(axes)))
        return float(values.min()), float(values.max())

    def band(self, expr: sympy.Basic, least: float, most: float, within: np.ndarray | None = None) -> Cover:
        """(K, 2, coordinates) boxes around the points where `least < expr < most`. A test counts as 0 or 1."""
        axes = self._searched(self.axes(expr) or [])

        def may(low: np.ndarray, high: np.ndarray) -> np.ndarray:
            found = self.bounds(expr, axes, low, high)
            return (found.high > least) & (found.low < most) & self._reaches(axes, low, high)

        def share(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
            points, counted = self._placed(axes, boxes, points)
            values = self.at(expr, axes, points)
            inside = ((points >= self.extent[0, axes]) & (points <= self.extent[1, axes])).all(axis=2) | self.boundary
            return (counted & inside & (values > least) & (values < most)).sum(axis=1) / np.maximum(
                counted.sum(axis=1), 1
            )

        def sure(boxes: np.ndarray) -> bool:
            if self.boundary or self.repeats(expr) or facts(expr).switches or has(expr, Call, sympy.atan2):
                return False
            if self.shape is None or not (columns := self._cuts(axes)):
                return bool(len(boxes))
            return bool(shape_bounds(self.shape, boxes[:, 0, columns], boxes[:, 1, columns]).low.any())

        start = self.extent[None] if within is None else within
        found = cover(may, share, start[:, :, axes], self.extent[:, axes], sure)
        boxes = np.tile(self.extent, (len(found.boxes), 1, 1))
        boxes[:, :, axes] = found.boxes
        return found._replace(boxes=self._thickened(boxes) if self.boundary and self._cuts(axes) else boxes)

    def _searched(self, axes: list[int]) -> list[int]:
        """A set that depends on several coordinates in space is searched along all of them, to cut it to the shape."""
        space = self.context.space
        several = self.shape is not None and len(set(axes) & set(space)) > 1
        return sorted({*axes, *space}) if several else axes

    def _cuts(self, axes: Sequence[int]) -> list[int]:
        """The columns of the shape's axes, if all are searched."""
        space = self.context.space
        return [axes.index(axis) for axis in space] if self.shape and len(space) > 1 and {*space} <= {*axes} else []

    def _reaches(self, axes: Sequence[int], low: np.ndarray, high: np.ndarray) -> Any:
        if self.shape is None or not (columns := self._cuts(axes)):
            return True
        inside = shape_bounds(self.shape, low[:, columns], high[:, columns])
        return inside.high & ~inside.low if self.boundary else inside.high

    def _placed(self, axes: Sequence[int], boxes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (K, samples, axes) points, moved onto the boundary if need be, and which of them are in the place."""
        if self.shape is None or not (columns := self._cuts(axes)) or not len(boxes):
            return points, np.ones(points.shape[:2], bool)
        space = points[..., columns]
        if not self.boundary:
            return points, _level(self.shape, space) <= 0
        low, high = boxes[:, :1, columns], boxes[:, 1:, columns]
        near = _ON * (high - low).max(axis=2, keepdims=True)
        points[..., columns] = space = _projected(self.shape, space)
        counted = ((space >= low - near) & (space <= high + near)).all(axis=2)
        return points, counted & (np.abs(_level(self.shape, space)) <= near[..., 0])

    def _thickened(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes that have been shaved flat against the boundary, made about as deep as they are wide."""
        space = self.context.space
        widths = (boxes[:, 1] - boxes[:, 0])[:, space]
        growth = np.maximum(np.sort(widths, axis=1)[:, 1:2] - widths, 0) / 2
        boxes[:, 0, space] -= growth
        boxes[:, 1, space] += growth
        return np.clip(boxes, *self.extent)

    def patch_ends(self, test: sympy.Basic) -> list[tuple[int, float]]:
        """Where a test changes on the boundary of a plane shape: the axis nearest to the tangent, and the position."""
        axes, shape = self.context.space, self.shape
        if shape is None or not self.boundary or len(axes) != 2 or self.axes(test) != axes:
            return []
        boxes = self.extent[None][:, :, axes]
        corners = np.array(list(itertools.product(range(_GRID), repeat=2)))[:, None] + np.array([[0], [1]])
        while len(boxes) and np.ptp(boxes[0], axis=0).max() > _GRID**3 * np.spacing(shape.magnitude.max()):
            boxes = (boxes[:, None, :1] + np.diff(boxes, axis=1)[:, None] * corners / _GRID).reshape(-1, 2, 2)
            holds = self.bounds(test, axes, boxes[:, 0], boxes[:, 1])
            boxes = boxes[(holds.low != holds.high) & self._reaches(axes, boxes[:, 0], boxes[:, 1])]
            if len(boxes) > _MOST_ENDS:
                values = self.at(test, axes, _projected(shape, boxes[:, [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1]]))
                boxes = boxes[(values != values[:, :1]).any(axis=1)][:_MOST_ENDS]
        if not len(boxes):
            return []
        return _changing(shape, _projected(shape, boxes.mean(axis=1)), lambda at: self.at(test, axes, at), axes)


def _level(shape: Shape, points: np.ndarray) -> np.ndarray:
    return shape.level(points.reshape(-1, shape.dimension)).reshape(points.shape[:-1])


def _projected(shape: Shape, points: np.ndarray) -> np.ndarray:
    """The points carried onto the boundary by Newton's method."""
    step = _STEP * shape.magnitude.max()
    for _ in range(_NEWTON_STEPS):
        here = _level(shape, points)[..., None]
        rises = np.stack([_level(shape, points + step * unit) for unit in np.eye(shape.dimension)], axis=-1) - here
        points = points - step * here * rises / np.maximum((rises**2).sum(axis=-1, keepdims=True), 1e-300)
    return points


def _changing(shape: Shape, points: np.ndarray, test: Callable[..., Any], axes: list[int]) -> list[tuple[int, float]]:
    """Of points on the boundary, those that the test truly changes at: a branch cut, as of atan2, may leave it be."""
    normals = shape.normals(points)
    steps = normals[:, ::-1] * [1, -1] * 10 * _STEP * shape.magnitude.max()
    changes = test(points + steps) != test(points - steps)
    along, points = np.abs(normals).argmin(axis=1)[changes], points[changes]
    for corner in shape.corners() if len(points) else ():
        points[(np.abs(points - corner) < _AT_CORNER * np.ptp(shape.hull, axis=0)).all(axis=1)] = corner
    return [(axes[column], float(point[column])) for point, column in zip(points, along, strict=True)]
