"""Rules with `exact=True` against closed forms and the divergence theorem, and the cost of far holes."""

import itertools
import math
import pickle

import numpy as np
import pytest
from numpy.polynomial import Legendre

from symbolic_pinn.geometry import Ball, Box, Cylinder, Ellipse, Polygon

SHAPES = {
    "disk": Ball((0, 0), 1),
    "hole": Box((-2, -2), (2, 2)) - Ball((0, 0), 1),
    "ring": Ball((0, 0), 1) - Ball((0.1, 0), 0.7),
    "ellipse": Ellipse((0, 0), (1, 0.8)),
    "triangle": Polygon([(-1, -0.8), (1, -0.3), (0.1, 1)]),
    "ball": Ball((0, 0, 0), 1),
    "channel": Box((-2, -2, -1), (2, 2, 1)) - Cylinder((0, 0, -1), (0, 0, 1), 1),
}


def cut_cells(shape, count):
    rng = np.random.default_rng(0)
    lows = (rng.uniform(-1.3, 1, shape.dimension) for _ in itertools.count())
    cells = ((low, low + rng.choice([0.15, 0.4, 1, 2.2])) for low in lows)
    return itertools.islice((cell for cell in cells if shape.classify(*cell) == "cut"), count)


@pytest.mark.parametrize("order", [2, 6, 12])
@pytest.mark.parametrize("name", SHAPES)
def test_the_highest_polynomials_of_a_cut_cell_integrate_by_parts(name, order):
    shape, rng = SHAPES[name], np.random.default_rng(0)
    for low, high in cut_cells(shape, 8):
        degrees = rng.multinomial(2 * order - 1, rng.dirichlet(np.ones(len(low))))
        factors = [Legendre.basis(n, ends) for n, *ends in zip(degrees, low, high, strict=True)]

        def product(points, first, factors=factors):
            return math.prod(f(x) for f, x in zip([first, *factors[1:]], points.T, strict=True))

        inside, edge = shape.rule(low, high, order, exact=True), shape.boundary_rule(low, high, order, exact=True)
        flux = (edge.weights * edge.normals[:, 0]) @ product(edge.points, factors[0])
        for sign, end in ((-1, low[0]), (1, high[0])):
            side = shape.rule([end, *low[1:]], [end, *high[1:]], order, exact=True)
            flux += sign * side.weights @ product(side.points, factors[0])
        source = inside.weights @ product(inside.points, factors[0].deriv())
        assert (inside.weights > 0).all() and abs(flux - source) < 1e-10 * edge.weights.sum()


def test_a_moment_of_an_eighth_of_a_ball():
    found = Ball((0, 0, 0), 1).rule((0, 0, 0), (1, 1, 1), 11, exact=True)
    assert found.weights @ found.points.prod(axis=1) ** 7 == pytest.approx(math.gamma(4) ** 3 / 8 / math.gamma(13))


def test_far_holes_are_never_looked_at(monkeypatch):
    shape = Box((0, 0), (20, 20))
    for centre in itertools.product(np.arange(20) + 0.5, repeat=2):
        shape -= Ball(centre, 0.3)
    asked, level = set(), Ellipse.level
    monkeypatch.setattr(Ellipse, "level", lambda self, points: asked.add(self) or level(self, points))
    for each in (shape, pickle.loads(pickle.dumps(shape))):
        assert each.classify((7, 7), (7.5, 7.5)) == "cut"
        assert each.rule((7, 7), (7.5, 7.5), 8).weights.sum() == pytest.approx(0.25 - 0.09 * np.pi / 4)
        assert each.boundary_rule((7, 7), (7.5, 7.5), 8).weights.sum() == pytest.approx(0.15 * np.pi)
    assert asked == {Ball((7.5, 7.5), 0.3)}
