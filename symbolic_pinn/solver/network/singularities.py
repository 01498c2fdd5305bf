"""Where a solution is sharp, with the points and the weights of residuals that such places need."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy

from symbolic_pinn.ir.blocks import Block
from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.constraints import Constraint
from symbolic_pinn.solver.network.ansatz import given_value
from symbolic_pinn.solver.network.coefficients import MANY_AXES, MOST_INPUTS, evaluated, faces_of, order_along
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative, total_derivative
from symbolic_pinn.symbolic.features.found import NARROW, shares
from symbolic_pinn.symbolic.model import Place
from symbolic_pinn.symbolic.places.support import support

_CLASH = 1e-6  # the share of its size by which a boundary condition may miss the start
_CORNER = 0.3  # the reach of a corner's taper, as a share of the domain's shorter side
_OUTSIDE = 1e-5  # how far from a corner its inputs are singular, as such a share
_AROUND = np.array([f(np.radians(np.arange(0.25, 360, 0.5))) for f in (np.cos, np.sin)]).T
_THIN = 0.03  # the share of an axis below which a layer's width is thin
_AGES = (1.0, 0.03)  # the shares of the time span for which a growing layer gets a box, while it is narrow
_DILATION = 5.0  # from one box around a feature to the next
_LAYER_GRADES = (16, 4)  # the depths of the boxes along a layer, in its widths
Layer = tuple[int, float, float]  # an axis, one of its ends, and a width


class Singularities(NamedTuple):
    """Where the equations themselves make a solution sharp. `broken` are the form's `clashes`."""

    broken: Sequence[tuple[int, np.ndarray]]
    corners: np.ndarray
    layers: Sequence[Layer]
    diffusing: Sequence[Layer]

    @classmethod
    def of(cls, form: Form) -> Singularities:
        diffusing = diffusion_layers(form, broken) if (broken := clashes(form)) else []
        return cls(broken, singular_corners(form), boundary_layers(form), diffusing)


def clashes(form: Form) -> list[tuple[int, np.ndarray]]:
    """For each boundary condition that the initial values break: a diffusing field in it, and points where they do."""
    if (time := form.time) is None or not form.space:
        return []
    start, symbols, found = (time, form.coordinates[time].low), [c.symbol for c in form.coordinates], []
    initial = (given_value(expr) for b in form.of_kind("initial") if b.place.pinned == (start,) for expr in b.residuals)
    values = {given[0]: given[1] for given in initial if given and order_along(form, time, given[0]) == 1}
    for block in form.of_kind("boundary"):
        for expr, size in zip(block.residuals, form.sizes(block), strict=True):
            jets = nodes.jets(expr)
            if not jets or any(jet.field not in values or jet.orders[time] or jet.pinned for jet in jets):
                continue
            at_start = {jet.symbol: _derived(values[jet.field], jet, symbols) for jet in jets}
            edge = places.sample(form, block.place, 32, np.random.default_rng(0))
            edge.points[:, time] = start[1]
            if len(edge.points):
                missed = np.abs(evaluated(form, expr.xreplace(at_start), edge.points, edge.normals)) > _CLASH * size
                found += [(jets[0].field, edge.points[missed])] * bool(missed.any())
    return found


def _derived(expr: sympy.Expr, jet: Jet, symbols: Sequence[sympy.Symbol]) -> sympy.Expr:
    for axis, order in enumerate(jet.orders):
        for _ in range(order):
            expr = total_derivative(expr, axis, symbols)
    return expr


def diffusion_layers(form: Form, broken: Sequence[tuple[int, np.ndarray]]) -> list[Layer]:
    """The diffusion length sqrt(4 D T) on each face of a box where the start clashes."""
    assert form.time is not None
    found, still, duration = {}, (0,) * len(form.coordinates), float(form.scales.lengths[form.time])
    equations = [expr for block in form.of_kind("equation") for expr in block.residuals]
    for field, points in broken if form.shape is None else ():
        for axis, end in faces_of(form, form.space):
            on = points[points[:, axis] == end][:1]
            rate, bend = Jet(field, still).raised(form.time), Jet(field, still).raised(axis).raised(axis)
            for expr in (expr for expr in equations if len(on) and {rate, bend} <= set(nodes.jets(expr))):
                ratio = partial_derivative(expr, bend.symbol) / partial_derivative(expr, rate.symbol)
                if 0 < (diffusivity := abs(float(evaluated(form, ratio, on)[0]))) < math.inf:
                    found[axis, end, f"{diffusivity:.0e}"] = (axis, end, math.sqrt(4 * diffusivity * duration))
    return list(found.values())[:MOST_INPUTS]


def boundary_layers(form: Form) -> list[Layer]:
    """The thin layers that a second-order equation allows on the faces of a box, by its frozen coefficients."""
    found, still = {}, (0,) * len(form.coordinates)
    equations = [expr for block in form.of_kind("equation") for expr in block.residuals]
    few = form.shape is None and len(form.coordinates) < MANY_AXES and not form.variants
    for (axis, end), field, expr in itertools.product(
        faces_of(form, form.space), range(len(form.fields)), equations * few
    ):
        jets = list(itertools.accumulate([axis, axis], Jet.raised, initial=Jet(field, still)))
        if jets[2] not in nodes.jets(expr) or order_along(form, axis, field) != 2:
            continue
        centre, length = (form.low + form.high)[None] / 2, float(form.high[axis] - form.low[axis])
        centre[0, axis], inward = end, length if end == form.low[axis] else -length
        slopes = [evaluated(form, partial_derivative(expr, jet.symbol), centre)[0] for jet in jets]
        if np.isfinite(slopes).all() and slopes[2]:
            decay = (-inward * np.roots(slopes[::-1]).real).max()
            if _THIN * decay > 1:
                found[axis, end] = (axis, float(end), float(2 * length / decay))
    return list(found.values())[:MOST_INPUTS]


def singular_corners(form: Form) -> np.ndarray:
    """The (K, 2) corners of a steady plane problem that are re-entrant, or where a given value gives way to another
    condition. The latter may also be the end of a patch on a face.
    """
    shape = places.space_shape(form)
    if form.time is not None or shape is None or shape.dimension != 2 or form.variants or not len(shape.corners()):
        return np.empty((0, 2))
    if any(c.periodic for c in form.coordinates) or max(order_along(form, axis) for axis in form.space) < 2:
        return np.empty((0, 2))
    blocks, found = form.of_kind("boundary"), []
    valued = np.array([any(map(given_value, block.residuals)) for block in blocks], bool)
    edge = places.sample(form, Place(boundary=True), 2000, np.random.default_rng(0))
    held = np.reshape(
        [places.selects(form, b.place, edge.points, edge.normals) for b in blocks], (-1, len(edge.points))
    )
    for corner in shape.corners():
        nearest = held[:, np.linalg.norm(edge.points[:, form.space] - corner, axis=1).argsort()[:8]]
        changes = (valued & nearest.any(axis=1) & ~nearest.all(axis=1)).any()
        found += [corner] * bool(changes or len(_outwards(form, corner)) < 0.45 * len(_AROUND))
    found += [end for block in blocks for end in _ends_of_patches(form, block) if valued.any()]
    return np.reshape(list(dict.fromkeys(map(tuple, found)))[:MOST_INPUTS], (-1, 2))


def _ends_of_patches(form: Form, block: Block) -> list[np.ndarray]:
    """The points within the faces of a box at which a block's place begins or ends."""
    found, (first, second) = [], form.space
    for axis, end in faces_of(form, form.space) if form.shape is None and block.place.where is not sympy.true else ():
        along = first + second - axis
        margin = _OUTSIDE * (form.high - form.low)[along]
        for position in np.unique(support(form, block.place)[:, :, along]):
            sides = np.tile((form.low + form.high) / 2, (2, 1))
            sides[:, axis], sides[:, along] = end, position + margin * np.array([-1, 1])
            if places.contains(form, sides).all() and places.selects(form, block.place, sides).sum() == 1:
                found.append(sides.mean(axis=0)[form.space])
    return found


def _outwards(form: Form, corner: np.ndarray) -> np.ndarray:
    """The directions from a corner that leave the domain."""
    shape = places.space_shape(form)
    assert shape is not None
    return _AROUND[~shape.contains(corner + _OUTSIDE * _shorter_side(form) * _AROUND)]


def _shorter_side(form: Form) -> float:
    return float((form.high - form.low)[form.space].min())


def beside(form: Form, corner: np.ndarray) -> list[float]:
    """A point just outside a corner. Inputs that are singular there are smooth in the domain, so its points see all
    that they do; in the corner itself they could hide a point source.
    """
    outward = _outwards(form, corner).sum(axis=0)
    return (corner + _OUTSIDE * _shorter_side(form) * outward / (np.linalg.norm(outward) + 1e-300)).tolist()


def small_materials(form: Form) -> np.ndarray:
    """Boxes around the materials that are so narrow that even points might miss them."""
    extent = np.array([form.low, form.high])
    materials = places.materials(form) if form.regions and not form.variants else ()
    parts = [part for part in materials if not part.is_empty]
    boxes = np.tile(extent, (len(parts), 1, 1))
    for box, part in zip(boxes, parts, strict=True):
        box[:, form.space] = part.bounds
    return boxes[(shares(boxes, extent) < NARROW).any(axis=1)]


def graded_boxes(form: Form, sharp: Singularities, place: Place, features: np.ndarray) -> np.ndarray:
    """The boxes of some features, and nested ones around those and along each layer, for points of their own."""
    extent, boxes = np.array([form.low, form.high]), list(features)
    for box in features if len(features) <= MOST_INPUTS else ():
        while 0 < shares((box := _dilated(box, extent))[None], extent)[0, form.space].max(initial=0) < 2 * NARROW:
            boxes.append(box)
    for (axis, end, width), depth in itertools.product(sharp.layers, _LAYER_GRADES):
        if axis not in dict(place.pinned):
            boxes.append(box := extent.copy())
            box[:, axis] = np.clip([end - depth * width, end + depth * width], *box[:, axis])
    for (axis, end, width), age in itertools.product(sharp.diffusing, _AGES):
        if not place.pinned and not place.boundary and 2 * width * math.sqrt(age) < NARROW * np.ptp(extent[:, axis]):
            boxes.append(box := extent.copy())
            box[:, axis] = np.clip(end + 2 * width * math.sqrt(age) * np.array([-1, 1]), *box[:, axis])
            box[1, form.time] = box[0, form.time] + age * np.ptp(extent[:, form.time])
    return np.reshape(boxes, (-1, 2, len(form.coordinates)))


def _dilated(box: np.ndarray, extent: np.ndarray) -> np.ndarray:
    return np.clip(box.mean(axis=0) + _DILATION * (box - box.mean(axis=0)), *extent)


def tapered(
    form: Form, sharp: Singularities, boxes: np.ndarray, constraint: Constraint, points: np.ndarray
) -> np.ndarray:
    """A factor for residuals, which is small where their squares are huge or not integrable.

    That is at a start that clashes with the boundary, in singular corners and in layers, where a residual moves the
    solution little since the conditions are near (Cox and Fix, 1984). It is also in the `boxes` of narrow sources,
    where only its integral matters.
    """
    factor, lengths = np.ones(len(points)), form.high - form.low
    if len(sharp.corners):
        distance = np.linalg.norm(points[:, None, form.space] - sharp.corners, axis=2).min(axis=1)
        factor *= np.tanh((distance / _shorter_side(form) + _OUTSIDE) / _CORNER)
    if constraint.group != "pde":
        flux = any(any(jet.orders) for expr in constraint.sides[0] for jet in nodes.jets(expr))
        return factor ** (0.5 if flux and constraint.kind == "boundary" else 0.0)
    if sharp.broken and (time := form.time) is not None:
        factor *= np.sqrt(np.abs(points[:, time] - form.low[time]) / form.scales.lengths[time])
    near = np.ones(len(points))
    for low, high in boxes:
        narrow = [axis for axis in form.space if high[axis] - low[axis] < NARROW * lengths[axis]]
        offsets = (np.abs(points - (low + high) / 2) + (high - low) / 4)[:, narrow] / lengths[narrow]
        near = np.minimum(near, np.tanh(offsets.max(axis=1, initial=0) / _CORNER) ** (len(narrow) / 2))
    for axis, end, width in sharp.layers:
        near = np.minimum(near, np.sqrt(np.tanh((np.abs(points[:, axis] - end) + width) / (_CORNER * lengths[axis]))))
    return factor * near
