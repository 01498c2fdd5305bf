import math
import pickle

import numpy as np
import pytest

from symbolic_pinn.errors import GeometryError, LimitError
from symbolic_pinn.geometry import Ball, Box, Cylinder, Ellipse, HalfSpace, Implicit, Polygon

PI = math.pi
SQUARE = Box((0, 0), (1, 1))
CUBE = Box((0, 0, 0), (1, 1, 1))
QUARTER_RING = (Ball((0, 0), 2) - Ball((0, 0), 1)) & Box((0, 0), (10, 10))
ELL = SQUARE - Box((0.5, 0.5), (1, 1))


def blob(dimension):
    def distance(points):
        return np.linalg.norm(points - 0.45, axis=1)

    return Implicit(lambda p: distance(p) - 0.3, lambda p: (p - 0.45) / (distance(p)[:, None] + 1e-300), dimension)


MEASURES = {
    "two intervals": (Ball([0], 1) - Ball([0], 0.5), 1, 4, 1e-14),
    "disk": (Ball((1, 2), 3), 9 * PI, 6 * PI, 1e-13),
    "ellipse": (Ellipse((0, 0), (2, 1)), 2 * PI, 9.688448220547675, 1e-8),
    "quarter ring": (QUARTER_RING, 0.75 * PI, 2 + 1.5 * PI, 1e-13),
    "thin ring": (Ball((0, 0), 1) - Ball((0, 0), 0.9999), PI * (1 - 0.9999**2), 2 * PI * 1.9999, 1e-10),
    "shared face": (SQUARE + Box((1, 0), (2, 0.5)), 1.5, 6, 1e-14),
    "face shared up to rounding": (Box((0, 0), (0.3, 1)) + Box((0.1 + 0.2, 0), (1, 1)), 1, 4, 1e-14),
    "flush cut": (ELL, 0.75, 4, 1e-14),
    "same disk twice": (Ball((0, 0), 1) + Ball((0, 0), 1), PI, 2 * PI, 1e-13),
    "plugged hole": (SQUARE - Ball((0.5, 0.5), 0.2) + Ball((0.5, 0.5), 0.2), 1, 4, 1e-13),
    "inscribed hole": (SQUARE - Ball((0.5, 0.5), 0.5), 1 - PI / 4, 4 + PI, 1e-13),
    "clockwise triangle": (Polygon([(0, 0), (0, 3), (4, 0), (0, 0)]), 6, 12, 1e-14),
    "half-space": (SQUARE & HalfSpace((1, 1), 1), 0.5, 2 + 2**0.5, 1e-14),
    "nanometres": (Box((0, 0), (1e-9, 1e-9)) - Ball((0, 0), 5e-10), 1e-18 * (1 - PI / 16), 1e-9 * (3 + PI / 4), 1e-13),
    "far away": (Ball((5e5, 4e6), 100), 1e4 * PI, 200 * PI, 1e-9),
    "level set": (SQUARE - blob(2), 1 - 0.09 * PI, 4 + 0.6 * PI, 1e-11),
    "shell": (Ball((0, 0, 0), 1) - Ball((0, 0, 0), 0.5), 7 / 6 * PI, 5 * PI, 1e-8),
    "tilted cylinder": (Cylinder((0, 0, 0), (1, 2, 2), 0.5), 0.75 * PI, 3.5 * PI, 1e-6),
    "drilled cube": (CUBE - Cylinder((0.5, 0.5, 0), (0.5, 0.5, 1), 0.2), 1 - 0.04 * PI, 6 + 0.32 * PI, 1e-10),
    "crossed pipes": (Cylinder((0, 0, -2), (0, 0, 2), 1) & Cylinder((-2, 0, 0), (2, 0, 0), 1), 16 / 3, 16, 1e-6),
    "solid level set": (CUBE & blob(3), 0.036 * PI, 0.36 * PI, 1e-5),
    "shell in 5-D": (Ball([0] * 5, 1) - Ball([0] * 5, 0.5), 31 / 60 * PI**2, 17 / 6 * PI**2, 1e-2),
    "half a box in 5-D": (Box([0] * 5, [1] * 5) & HalfSpace(np.eye(5)[1], 0.5), 0.5, 6, 2e-2),
    "box in 100-D": (Box([0] * 100, [1] * 100), 1, 200, 1e-12),
    "ball in 100-D": (Ball([0] * 100, 1), PI**50 / math.factorial(50), 100 * PI**50 / math.factorial(50), 1e-12),
}


@pytest.mark.parametrize("name", MEASURES)
def test_samples_have_the_closed_form_measures(name):
    shape, volume, area, tolerance = MEASURES[name]
    rng = np.random.default_rng(0)
    inside, boundary = shape.sample(400, rng), shape.sample_boundary(400, rng)
    assert inside.weights.sum() == pytest.approx(volume, rel=tolerance, abs=0)
    assert boundary.weights.sum() == pytest.approx(area, rel=tolerance, abs=0)
    assert len(inside.points) == 400 and shape.contains(inside.points).all()
    assert shape.touches(boundary.points).all()
    assert np.allclose(shape.normals(boundary.points), boundary.normals)


def test_a_tiny_hole_is_found_and_gets_its_points():
    hole = Ball((0.3, 0.7), 1e-6)
    shape = SQUARE - hole
    assert shape.classify((0.1, 0.1), (0.9, 0.9)) == "cut"
    for found in shape.sample_boundary(400, np.random.default_rng(0)), shape.boundary_rule((0, 0), (1, 1), 10):
        on = found.take(hole.touches(found.points))
        assert len(on.points) >= 20
        assert on.weights.sum() == pytest.approx(2e-6 * PI, rel=1e-7, abs=0)
        assert np.allclose(on.normals, (hole.centre - on.points) / 1e-6)


def test_a_thin_ring_is_sampled_evenly():
    x, y = (Ball((0, 0), 1) - Ball((0, 0), 1 - 1e-6)).sample(800, np.random.default_rng(0)).points.T
    assert np.ptp(np.histogram(np.arctan2(y, x), 8, (-PI, PI))[0]) <= 8


def test_a_sliver_gets_a_full_rule():
    found = Ball((0, 0), 1).rule((0.5**0.5 - 1e-7,) * 2, (1, 1), 8)
    assert 64 <= len(found.points) <= 256
    assert found.weights.sum() == pytest.approx(2e-14, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("shape", "low", "high", "measure"),
    [
        (QUARTER_RING, (0, 0), (0, 2), 1),
        (QUARTER_RING, (0.6, 0), (0.6, 2), math.sqrt(3.64) - 0.8),
        (QUARTER_RING, (0, 1), (0, 1), 1),
        (QUARTER_RING, (0, 0), (0, 0), 0),
        (QUARTER_RING, (2, 0), (2, 2), 0),
        (ELL, (1, 0), (1, 1), 0.5),
        (ELL, (0.5, 0), (0.5, 1), 1),
        (ELL, (1, 1), (1, 1), 0),
        (ELL, (1, 0.5), (1, 0.5), 1),
        (CUBE, (0, 0, 1), (2, 0.5, 1), 0.5),
        (Cylinder((0, 0, 0), (0, 0, 1), 1), (-1, -1, 1), (1, 1, 1), PI),
    ],
)
def test_flat_boxes_meet_the_closed_shape(shape, low, high, measure):
    assert shape.rule(low, high, 10).weights.sum() == pytest.approx(measure)


def test_a_face_belongs_to_the_cell_on_the_shapes_side():
    assert len(ELL.boundary_rule((0.5, 0.6), (0.7, 0.8), 4).points) == 0
    found = ELL.boundary_rule((0.3, 0.6), (0.5, 0.8), 4)
    assert found.weights.sum() == pytest.approx(0.2) and (found.normals == (1, 0)).all()
    assert ELL.classify((0.5, 0.5), (1, 1)) == "outside" and ELL.classify((0, 0), (0.5, 1)) == "inside"


def test_coincident_faces_leave_no_boundary():
    assert (SQUARE + Box((1, 0), (2, 1))).touches([[1, 0.5], [1, 1]]).tolist() == [False, True]
    assert ELL.contains([[1, 0.75], [0.5, 0.75], [0.5 + 1e-7, 0.75]], 1e-6).tolist() == [False, True, True]


def test_bounds_corners_and_planes():
    lens = Ball((0, 0), 5) & Ball((6, 0), 5)
    assert np.allclose(lens.bounds, [(1, -4), (5, 4)], rtol=0, atol=1e-14)
    assert np.allclose(sorted(lens.corners().tolist(), key=lambda p: p[1]), [(3, -4), (3, 4)])
    assert len(ELL.corners()) == 6 and len((CUBE - Box((0.5,) * 3, (1,) * 3)).corners()) == 14
    joined = SQUARE + Box((1, 0), (2, 1))
    assert len(joined.corners()) == 4 and joined.planes() == [[0, 2], [0, 1]]


def test_shapes_are_values():
    again = Box([0.0, 0.0], np.ones(2)) - Box((0.5, 0.5), (1, 1))
    assert len({ELL, again, pickle.loads(pickle.dumps(ELL)), SQUARE & Box((0.5, 0.5), (1, 1))}) == 2


def test_hundreds_of_holes():
    shape = SQUARE
    for i in range(400):
        shape -= Ball(((i % 20 + 0.5) / 20, (i // 20 + 0.5) / 20), 0.01)
    assert shape.rule((0, 0), (0.1, 0.1), 8).weights.sum() == pytest.approx(0.01 - 4e-4 * PI)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ball((0, 0), 0), "radius is 0"),
        (lambda: Ball((0, 0), math.nan), "radius is nan"),
        (lambda: Ball((1, 0), 1e-14), "too small"),
        (lambda: Ellipse((0, 0), (1, -1)), "radius is -1"),
        (lambda: Box((0, 1), (1, 0)), "empty"),
        (lambda: Box((0, 0), (1, 1, 1)), "2 numbers"),
        (lambda: Box((0, 0), (1, math.inf)), "finite"),
        (lambda: Cylinder((1, 1, 1), (1, 1, 1), 1), "ends"),
        (lambda: Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]), "crosses"),
        (lambda: Polygon([(0, 0), (1, 0), (2, 0)]), "crosses"),
        (lambda: Polygon([(0, 0), (1, 0), (0, 0)]), "three"),
        (lambda: SQUARE + CUBE, "dimensions"),
        (lambda: (SQUARE - SQUARE).bounds, "empty"),
        (lambda: (SQUARE & Box((1, 0), (2, 1))).bounds, "empty"),
        (lambda: (SQUARE & Ball((1.8, 1.8), 1)).bounds, "empty"),
        (lambda: (Ball([0] * 6, 1) - Ball([0] * 6, 2)).bounds, "empty"),
        (lambda: HalfSpace((1, 0), 0).sample(4, np.random.default_rng(0)), "no end"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(GeometryError, match=message):
        make()


def test_limits():
    with pytest.raises(LimitError):
        Ball([0] * 101, 1)
    with pytest.raises(LimitError):
        Polygon(np.zeros((1001, 2)))


@pytest.mark.filterwarnings("error")
def test_an_infinite_slope_does_not_overflow():
    shape = SQUARE & Implicit(lambda p: p[:, 0] + p[:, 1] - 1, lambda p: np.full(p.shape, np.inf), 2)
    assert shape.rule(np.zeros(2), np.ones(2), 4).weights.sum() == pytest.approx(0.5)
