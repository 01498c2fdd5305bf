"""The features of given expressions, as a mesher, a time stepper or a sampler needs them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

NARROW = 1 / 8  # of the domain: a first mesh of ten points to an axis sees anything wider
APART = 1e-11  # of the domain: positions that are closer are one
_FITS = 0.6  # of a cell's side: a box that fills as much of it needs no cut there
_MOST_OVERLAPS = 1024  # boxes that are added where features along different axes cross


@dataclass(frozen=True, eq=False)
class Features:
    """`extent` holds the (2, coordinates) corners of the box that was searched.

    | attribute | holds |
    |---|---|
    | `breaks` | for each axis, the exact positions of jumps and kinks, in order: cells and steps must end there |
    | `knots` | the same for rows of a linear or cubic table: they had better end there |
    | `boxes` | (K, 2, coordinates) boxes, each fairly filled by one narrow feature; they may nest and overlap |
    | `complete` | False if a feature was too long and thin to follow, so that no result that needs it is sure |
    """

    extent: np.ndarray
    breaks: tuple[np.ndarray, ...]
    knots: tuple[np.ndarray, ...]
    boxes: np.ndarray
    complete: bool = True

    @classmethod
    def of(
        cls,
        extent: np.ndarray,
        breaks: Sequence[tuple[int, np.ndarray]] = (),
        knots: Sequence[tuple[int, np.ndarray]] = (),
        boxes: Sequence[np.ndarray] = (),
        complete: bool = True,
    ) -> "Features":
        """From (axis, positions) pairs and arrays of boxes, in any order and with repeats."""
        joined = np.unique(np.concatenate(boxes), axis=0) if any(map(len, boxes)) else extent[None][:0]
        return cls(extent, _by_axis(breaks, extent), _by_axis(knots, extent), joined, complete)

    @classmethod
    def joined(cls, extent: np.ndarray, parts: Sequence["Features"]) -> "Features":
        """The features of all the parts, which may lie in smaller or flat boxes."""
        return cls.of(
            extent,
            [pair for part in parts for pair in enumerate(part.breaks)],
            [pair for part in parts for pair in enumerate(part.knots)],
            [part.boxes for part in parts],
            all(part.complete for part in parts),
        )

    def without(self, axis: int | None) -> "Features":
        """Projected along an axis, such as time, for a mesh that serves all along it."""
        if axis is None:
            return self
        boxes = self.boxes.copy()
        boxes[:, :, axis] = self.extent[:, axis]
        breaks = tuple(positions[:0] if own == axis else positions for own, positions in enumerate(self.breaks))
        return replace(self, breaks=breaks, boxes=boxes)

    def cuts(self, axis: int) -> np.ndarray:
        """The breaks and the faces of the boxes, along one axis. Between two of them nothing narrow is hidden."""
        return _tidy([self.breaks[axis], self.boxes[:, :, axis].ravel()], *self.extent[:, axis])

    def cut(self, low: np.ndarray, high: np.ndarray) -> tuple[int, float] | None:
        """The (axis, position) at which to cut a cell next, or None once its own points would see all that is in it.

        The cell may be flat along axes that are not to be cut. A box that is flat, as on a face, cuts along the others.
        """
        gaps = APART * np.ptp(self.extent, axis=0) + 4 * np.spacing(np.abs(self.extent).max(axis=0))
        for axis, positions in enumerate(self.breaks):
            first, last = positions.searchsorted([low[axis] + gaps[axis], high[axis] - gaps[axis]])
            if first < last:
                return axis, float(positions[(first + last) // 2])
        starts, stops = np.maximum(self.boxes[:, 0], low), np.minimum(self.boxes[:, 1], high)
        flat = (self.boxes[:, 0] == self.boxes[:, 1]) | (low == high)
        meets = np.where(flat, stops >= starts, stops - starts > gaps).all(axis=1)
        shares = np.where(flat, 1.0, (stops - starts) / np.where(low == high, 1.0, high - low))
        rows = np.flatnonzero(meets & (shares < _FITS).any(axis=1))
        if not len(rows):
            return None
        row = rows[shares[rows].prod(axis=1).argmax()]  # the largest first, so that nested boxes grade the mesh
        axis = int(shares[row].argmin())
        below = starts[row, axis] - low[axis] > high[axis] - stops[row, axis]
        return axis, float((starts if below else stops)[row, axis])

    def cells(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """(K, 2, coordinates) cells that tile a box, none of which needs a cut."""
        done, pending = [], [np.array([low, high], dtype=float)]
        while pending:
            cell = pending.pop()
            if (cut := self.cut(*cell)) is None:
                done.append(cell)
                continue
            above = cell.copy()
            cell[1, cut[0]] = above[0, cut[0]] = cut[1]
            pending += [above, cell]
        return np.array(done)


def _by_axis(marks: Sequence[tuple[int, np.ndarray]], extent: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(_tidy([at for own, at in marks if own == axis], *ends) for axis, ends in enumerate(extent.T))


def _tidy(parts: Sequence[np.ndarray], low: float, high: float) -> np.ndarray:
    if not any(map(len, parts)):
        return np.zeros(0)
    gap, found = APART * (high - low) + 1e-14 * max(-low, high), np.sort(np.concatenate(parts))
    found = found[(found > low + gap) & (found < high - gap)]
    return found[np.diff(found, prepend=-np.inf) > gap]


def shares(boxes: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """(K, coordinates) sides of boxes, as shares of the extent's; 1 where that is flat."""
    sides = extent[1] - extent[0]
    return np.divide(boxes[:, 1] - boxes[:, 0], sides, out=np.ones(boxes[:, 0].shape), where=sides > 0)


def slabs(extent: np.ndarray, axis: int, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Those of some intervals of an axis that are narrow, as boxes."""
    boxes = np.tile(extent, (len(starts), 1, 1))
    boxes[:, 0, axis], boxes[:, 1, axis] = starts, stops
    return boxes[shares(boxes, extent)[:, axis] < NARROW]


def overlaps(boxes: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Where boxes that are narrow along different axes cross, as the factors of exp(-x^2/w)*exp(-y^2/w) do."""
    narrowed, found = shares(boxes, extent) < 1, [boxes[:0]]
    common, taken = extent[None], np.zeros(extent.shape[1], bool)
    for axes in np.unique(narrowed, axis=0):
        group = boxes[(narrowed == axes).all(axis=1)]
        if not (axes & taken).any() and len(common) * len(group) <= _MOST_OVERLAPS:
            common = np.where(axes, group, common[:, None]).reshape(-1, *extent.shape)
            found, taken = [*found, common], taken | axes
    return np.concatenate(found)
