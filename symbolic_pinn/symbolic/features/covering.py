"""Boxes that cover a set, each of them fairly filled by it, however small or thin the set is.

This is branch and prune with shaving (Jaulin et al., "Applied Interval Analysis", 2001). Bounds only ever prune, and
samples decide when a box is good, so bounds that are too wide cost rounds but never add a box.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from symbolic_pinn.geometry.samples import halton

_SLICES = 16  # along each axis of a box, in each round
_SAMPLES = 64
_FILL = 0.3  # the share of a box's samples that must hit: below the half that a corner cut off a square fills
_FILL_IN_SPACE = 0.12  # the same from three axes on, where such a corner fills a sixth
MANY_AXES = 8  # from here on, halving boxes isolates nothing, and only shaving does
_SAMPLES_IN_MANY, _FILL_IN_MANY = 1024, 0.01  # so more points are tried, and a set that this share hits is seen
_FEWEST_BOXES = 16  # enough for shaving; a box's cost grows with the square of the axes, so fewer are tried in many
_AROUND = 8.0  # times a box's size: if the set fills that too, the box is only on the fringe of something larger
_MOST_BOXES = 4096  # that are tried in all, which bounds the time for a long, thin and slanted set
_FINEST = 64  # spacings of floating-point numbers: a thinner box is dropped
_PROGRESS = 0.75  # of a side: a box that shrinks to less is shaved again before it is cut
_TIGHT = 0.5  # of each side: a box that keeps as much fits its set


class Cover(NamedTuple):
    """Disjoint (K, 2, axes) boxes. If not `complete`, some are far larger than the part of the set in them.

    `fringe` marks those that are small only because of where the search happened to cut.
    """

    boxes: np.ndarray
    fringe: np.ndarray
    complete: bool = True


@cache
def _pattern(dimension: int) -> np.ndarray:
    """Even points of the unit cube, drawn in so that its inscribed ball holds half of them in any dimension."""
    inner = (halton(_SAMPLES, dimension, np.random.default_rng(0)) - 0.5) * min(1.0, (3 / dimension) ** 0.5)
    # In many dimensions those all lie near that ball's surface, and would miss a slightly smaller one.
    return np.concatenate([0.5 + inner / 2, scattered(dimension)]) if dimension >= MANY_AXES else 0.5 + inner


def scattered(dimension: int) -> np.ndarray:
    """Random points of a unit cube with many axes."""
    return np.random.default_rng(0).random((_SAMPLES_IN_MANY, dimension))


def cover(
    may: Callable[[np.ndarray, np.ndarray], np.ndarray],
    share: Callable[[np.ndarray, np.ndarray], np.ndarray],
    boxes: np.ndarray,
    extent: np.ndarray,
    sure: Callable[[np.ndarray], bool],
) -> Cover:
    """The part of a set within some boxes of a domain with the (2, axes) corners `extent`.

    `may(low, high)` is False for those of the (N, axes) boxes that surely miss the set. `share(boxes, points)` is the
    share of each box's (K, samples, axes) points that are in it. `sure(boxes)` says whether `may` is exact for
    one of the boxes, so that a set which no sample has hit is there all the same.
    """
    found, fringes, tried = [boxes[:0]], [np.zeros(0, bool)], 0
    dimension = boxes.shape[2]
    pattern, fill, most = _pattern(dimension), _FILL if dimension < 3 else _FILL_IN_SPACE, _MOST_BOXES
    if dimension >= MANY_AXES:
        fill, most = _FILL_IN_MANY, max(_MOST_BOXES // dimension**2, _FEWEST_BOXES)
    finest = _FINEST * np.spacing(np.abs(extent).max(axis=0))
    while len(boxes):
        tried += len(boxes)
        boxes, kept, gaps = _shaved(may, boxes)
        widths = boxes[:, 1] - boxes[:, 0]
        wider = boxes + (_AROUND - 1) / 2 * widths[:, None] * [[-1], [1]]
        both = np.concatenate([boxes, wider])
        filled, around = np.split(share(both, both[:, :1] + np.diff(both, axis=1) * pattern), 2)
        whole, thin, fringe = np.isnan(gaps).all(axis=1), (widths <= finest).any(axis=1), around >= _FILL
        good = whole & (fringe | (filled >= fill) & ((kept >= _TIGHT).all(axis=1) | thin))
        taken = good if tried <= most else good | (filled > 0)
        found.append(boxes[taken])
        fringes.append(fringe[taken])
        if tried > most:
            complete = not (filled[~good].any() or sure(boxes[~good & ~thin]))
            return Cover(np.concatenate(found), np.concatenate(fringes), complete)
        shrinking = whole & (kept < _PROGRESS).any(axis=1) & ~good & ~thin
        cut = ~(good | shrinking | thin)
        sizes = widths / (extent[1] - extent[0])
        boxes = np.concatenate([boxes[shrinking], _halves(boxes[cut], gaps[cut], sizes[cut])])
    return Cover(np.concatenate(found), np.concatenate(fringes))


def _shaved(may: Callable[..., np.ndarray], boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The boxes without their empty outer slices, the share of each side that is left, and a gap in it or NaN."""
    dimension = boxes.shape[2]
    edges = np.linspace(boxes[:, 0], boxes[:, 1], _SLICES + 1, axis=2)
    along = np.eye(dimension, dtype=bool)[:, None]
    low = np.where(along, edges[:, :, :-1, None], boxes[:, 0, None, None]).reshape(-1, dimension)
    high = np.where(along, edges[:, :, 1:, None], boxes[:, 1, None, None]).reshape(-1, dimension)
    alive = np.broadcast_to(may(low, high), len(low)).reshape(-1, dimension, _SLICES)
    some = np.all(alive.any(axis=2), axis=1)
    alive, edges = alive[some], edges[some]
    first, last = alive.argmax(axis=2)[..., None], _SLICES - alive[..., ::-1].argmax(axis=2)[..., None]
    middles = np.arange(_SLICES) + 0.5
    offsets = np.where(~alive & (middles > first) & (middles < last), np.abs(middles - (first + last) / 2), np.inf)
    picked = np.take_along_axis(edges, np.concatenate([first, last, offsets.argmin(axis=2)[..., None]], axis=2), axis=2)
    gaps = np.where(np.isfinite(offsets).any(axis=2), picked[..., 2], np.nan)
    return picked[..., :2].transpose(0, 2, 1), (last - first)[..., 0] / _SLICES, gaps


def _halves(boxes: np.ndarray, gaps: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each box cut at a gap, or else across the middle of its longest side."""
    rows, axes = np.arange(len(boxes)), (sizes + ~np.isnan(gaps)).argmax(axis=1)
    below, above = boxes.copy(), boxes.copy()
    below[rows, 1, axes] = above[rows, 0, axes] = np.where(np.isnan(gaps), boxes.mean(axis=1), gaps)[rows, axes]
    return np.concatenate([below, above])
