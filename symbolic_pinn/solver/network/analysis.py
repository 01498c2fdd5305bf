"""Reading from a `Form` what its network should be like, and where its residuals are singular."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import sympy
import torch

from symbolic_pinn.ir.form import Form
from symbolic_pinn.lowering.formula import Formula
from symbolic_pinn.solver.network.ansatz import Ansatz, Face, given_value, lift, value_on
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr import atoms, nodes
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.expr.calculus import partial_derivative, total_derivative
from symbolic_pinn.symbolic.features.found import NARROW, Features, shares
from symbolic_pinn.symbolic.model import Place

MANY_AXES = 10  # from here on a network begins with a few sums of functions of one coordinate
_MOST_INPUTS = 8  # of each further kind
_CLASH = 1e-6  # the share of its size by which a boundary condition may miss the start
_CORNER = 0.3  # the reach of a corner's taper, as a share of the domain's shorter side
_GRADES = (0.1, 0.02, 0.004)  # the sides of the boxes around a corner, as such shares
_ANALYTIC = (sympy.Add, sympy.Mul, sympy.sin, sympy.cos, sympy.exp, sympy.tanh, sympy.sinh, sympy.cosh)


def order_along(form: Form, axis: int, field: int | None = None) -> int:
    """The highest derivative along an axis in the equations."""
    jets = [jet for block in form.of_kind("equation") for expr in block.residuals for jet in nodes.jets(expr)]
    return max((jet.orders[axis] for jet in jets if field in (None, jet.field)), default=0)


def _evaluated(form: Form, expr: sympy.Expr, points: np.ndarray, normals: np.ndarray | None = None) -> np.ndarray:
    """At the unknowns' first values, and with level fields. It is NaN for what needs more than that."""
    known = {c.symbol.name: points[:, axis] for axis, c in enumerate(form.coordinates)}
    known |= {atoms.normal(a).name: column for a, column in enumerate((0 * points if normals is None else normals).T)}
    known |= {symbol.name: value for symbol, value in form.vector.scalars(form.vector.start()).items()}
    known |= {j.symbol.name: form.scales.field_shift[j.field] * (not any(j.orders)) for j in nodes.jets(expr)}
    known[atoms.REGION.name] = places.region_of(form, points)
    if not (formula := Formula([sympy.sympify(expr)])).depends_only_on(known):
        return np.full(len(points), math.nan)
    like = torch.zeros(len(points), dtype=torch.float64, device="cpu")
    held = formula.trace({name: like + like.new_tensor(known[name]) for name in formula.names}, (), like)
    return formula.stacked(held, like)[:, 0].numpy()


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
                missed = np.abs(_evaluated(form, expr.xreplace(at_start), edge.points, edge.normals)) > _CLASH * size
                found += [(jets[0].field, edge.points[missed])] * bool(missed.any())
    return found


def _derived(expr: sympy.Expr, jet: Jet, symbols: Sequence[sympy.Symbol]) -> sympy.Expr:
    for axis, order in enumerate(jet.orders):
        for _ in range(order):
            expr = total_derivative(expr, axis, symbols)
    return expr


def _layers(form: Form, broken: Sequence[tuple[int, np.ndarray]]) -> list[tuple[int, float, float]]:
    """The diffusion length sqrt(4 D T) on each face of a box where the start clashes."""
    assert form.time is not None
    found, still, duration = {}, (0,) * len(form.coordinates), float(form.scales.lengths[form.time])
    equations = [expr for block in form.of_kind("equation") for expr in block.residuals]
    for field, points in broken if form.shape is None else ():
        for axis, end in _faces(form, form.space):
            on = points[points[:, axis] == end][:1]
            rate, bend = Jet(field, still).raised(form.time), Jet(field, still).raised(axis).raised(axis)
            for expr in (expr for expr in equations if len(on) and {rate, bend} <= set(nodes.jets(expr))):
                ratio = partial_derivative(expr, bend.symbol) / partial_derivative(expr, rate.symbol)
                if 0 < (diffusivity := abs(float(_evaluated(form, ratio, on)[0]))) < math.inf:
                    found[axis, end, f"{diffusivity:.0e}"] = (axis, end, math.sqrt(4 * diffusivity * duration))
    return list(found.values())[:_MOST_INPUTS]


def _faces(form: Form, axes: Sequence[int]) -> list[Face]:
    coordinates = [(axis, form.coordinates[axis]) for axis in axes]
    return [(axis, end) for axis, c in coordinates if not c.periodic for end in (c.low, c.high)]


def _is_analytic(form: Form, expr: sympy.Basic) -> bool:
    if expr.is_Atom:
        return expr.is_number or expr in [c.symbol for c in form.coordinates]
    whole_power = expr.is_Pow and (expr.base.is_number or (expr.exp.is_Integer and expr.exp > 0))
    return (whole_power or isinstance(expr, _ANALYTIC)) and all(_is_analytic(form, part) for part in expr.args)


def _built_in(form: Form, field: int) -> list[Face]:
    """The faces of a box on which a field has smooth values, if those agree at its edges and repeat with it."""
    start = [] if form.time is None else _faces(form, [form.time])[:1]
    values = {face: value_on(form, field, face) for face in [*start, *_faces(form, form.space)]}
    faces = [face for face, value in values.items() if value is not None and _is_analytic(form, value)]
    if not faces or len(form.fields[field].axes) < len(form.coordinates):
        return []
    total, symbols = lift(form, field, faces), [c.symbol for c in form.coordinates]
    gaps = [(total.xreplace({symbols[axis]: sympy.Rational(end)}) - values[axis, end], 1.0) for axis, end in faces]
    for axis, c in enumerate(form.coordinates):
        slope = total
        for order in range(order_along(form, axis) + 1 if c.periodic else 0):
            ends = [slope.xreplace({c.symbol: sympy.Rational(end)}) for end in (c.low, c.high)]
            gaps.append((ends[0] - ends[1], (c.high - c.low) ** order))
            slope = total_derivative(slope, axis, symbols)
    points = places.sample(form, Place(), 16, np.random.default_rng(0)).points
    allowed = 1e-10 * form.scales.field_scale[field] + 1e-14 * abs(form.scales.field_shift[field])
    return faces if all((np.abs(_evaluated(form, gap, points)) * size <= allowed).all() for gap, size in gaps) else []


def ansatz_for(
    form: Form, features: Features, broken: Sequence[tuple[int, np.ndarray]], corners: np.ndarray, build_in: bool
) -> Ansatz:
    """`broken` are the form's `clashes`."""
    axes = len(form.coordinates)
    if axes >= MANY_AXES:
        return Ansatz(degree=2 * int(np.clip(120 // axes, 1, 4)))
    narrow = shares(features.boxes, features.extent)
    steps = {
        (axis, float(box[:, axis].mean()), float(np.ptp(box[:, axis])) / 4)
        for box, sides in zip(features.boxes, narrow, strict=True)
        for axis in np.flatnonzero((sides > 0) & (sides < NARROW)).tolist()
    }
    ramps = [(axis, float(at), order_along(form, axis)) for axis in range(axes) for at in features.breaks[axis]]
    steps, ramps = (  # type: ignore[assignment]
        [each for each in sorted(kind) if not form.coordinates[each[0]].periodic and each[2]][:_MOST_INPUTS]
        for kind in (steps, ramps)
    )
    plain = build_in and form.shape is None and not (form.variants or broken or len(features.boxes) or len(corners))
    faces = [(field, *face) for field in range(len(form.fields)) if plain for face in _built_in(form, field)]
    layers = _layers(form, broken) if broken else []
    polar = tuple((form.space[0], x, form.space[1], y) for x, y in corners.tolist())
    return Ansatz(form.time if broken else None, tuple(layers), tuple(steps), tuple(ramps), polar, 0, tuple(faces))


def singular_corners(form: Form) -> np.ndarray:
    """The (K, 2) corners of a steady plane problem that are re-entrant, or where one condition gives way to another."""
    shape = places.space_shape(form)
    if form.time is not None or shape is None or shape.dimension != 2 or form.variants or not len(shape.corners()):
        return np.empty((0, 2))
    if any(c.periodic for c in form.coordinates) or max(order_along(form, axis) for axis in form.space) < 2:
        return np.empty((0, 2))
    size, rng, found = (form.high - form.low)[form.space].min(), np.random.default_rng(0), []
    edge = places.sample(form, Place(boundary=True), 2000, rng)
    held = np.array([places.selects(form, b.place, edge.points, edge.normals) for b in form.of_kind("boundary")])
    around = 1e-4 * size * np.array([f(np.arange(0.1, 6.28, math.pi / 12)) for f in (np.cos, np.sin)]).T
    for corner in shape.corners():
        nearest = np.linalg.norm(edge.points[:, form.space] - corner, axis=1).argsort()[:8]
        changes = len(held) and (held[:, nearest] != held[:, nearest[:1]]).any()
        found += [corner] * bool(changes or shape.contains(corner + around).mean() > 0.55)
    return np.reshape(found[:_MOST_INPUTS], (-1, 2))


def graded_boxes(form: Form, corners: np.ndarray) -> np.ndarray:
    """Nested boxes around each corner, for points of their own."""
    boxes, size = [], (form.high - form.low)[form.space].min(initial=math.inf)
    for corner, share in itertools.product(corners, _GRADES):
        boxes.append(box := np.array([form.low, form.high]))
        box[:, form.space] = np.clip(corner + share * size * np.array([[-1], [1]]), *box[:, form.space])
    return np.reshape(boxes, (-1, 2, len(form.coordinates)))


def taper_for(form: Form, clashing: bool, corners: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """A factor for the equations' residuals, which vanishes where their squares may not be integrable.

    That is at a start that clashes with the boundary, and in singular corners. A residual there moves the solution
    little, since the conditions are near (Cox and Fix, 1984).
    """
    if clashing and (time := form.time) is not None:
        return lambda points: np.sqrt(np.abs(points[:, time] - form.low[time]) / form.scales.lengths[time])
    if not len(corners):
        return None
    reach = _CORNER * (form.high - form.low)[form.space].min()
    return lambda points: np.tanh(np.linalg.norm(points[:, None, form.space] - corners, axis=2).min(axis=1) / reach)
