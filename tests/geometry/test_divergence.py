"""The divergence theorem on random composed shapes tests points, weights and normals at once."""

import itertools
import operator
from functools import reduce

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from symbolic_pinn.geometry import Ball, Box, Cylinder, Ellipse, Polygon

# Most numbers lie on a coarse grid, so that faces often coincide and curves often touch.
GRID = [-0.5, -0.25, 0.0, 0.25, 0.5]
positions = st.sampled_from([*GRID, -0.371, 0.113, 0.437])
lengths = st.sampled_from([0.25, 0.5, 0.75, 1.0, 0.319, 0.587])


def rows(numbers, dimension):
    return st.tuples(*[numbers] * dimension).map(np.array)


def boxes_and_balls(dimension):
    boxes = st.builds(lambda low, size: Box(low, low + size), rows(positions, dimension), rows(lengths, dimension))
    return boxes | st.builds(Ball, rows(positions, dimension), lengths)


def star(centre, radii):
    angles = 2 * np.pi * np.arange(len(radii)) / len(radii)
    return Polygon(centre + np.array(radii)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))


def peg(p, axis, length, radius):
    return Cylinder(p, p + length * np.array(axis), radius / 2)


def composed(primitives, most):
    steps = st.lists(
        st.tuples(st.sampled_from([operator.add, operator.sub, operator.and_]), primitives), min_size=1, max_size=most
    )
    return st.builds(
        lambda first, rest: reduce(lambda shape, step: step[0](shape, step[1]), rest, first), primitives, steps
    )


polygons = st.builds(star, rows(positions, 2), st.lists(lengths, min_size=3, max_size=8))
ellipses = st.builds(Ellipse, rows(positions, 2), rows(lengths, 2))
cylinders = st.builds(peg, rows(positions, 3), st.sampled_from([*np.eye(3).tolist(), [0.6, 0, 0.8]]), lengths, lengths)
flat_shapes = composed(boxes_and_balls(2) | polygons | ellipses, 3)
solid_shapes = composed(boxes_and_balls(3) | cylinders, 2)


def imbalance(inside, boundary):
    """Flux minus source for the field F = exp(x + sum(x)/2), relative to the flux's size."""
    source, field = (np.exp(s.points + s.points.sum(axis=1, keepdims=True) / 2) for s in (inside, boundary))
    flux = boundary.weights @ (field * boundary.normals)
    return np.abs(flux - 1.5 * inside.weights @ source).max() / (boundary.weights @ field).max()


def over_cells(shape, pieces, order):
    edges = [itertools.pairwise(np.linspace(low, high, pieces + 1)) for low, high in zip(*shape.bounds, strict=True)]
    cells = [np.array(cell).T for cell in itertools.product(*edges)]
    inside, boundary = ([rule(*cell, order) for cell in cells] for rule in (shape.rule, shape.boundary_rule))
    for cell, part in zip(cells, inside, strict=True):
        assert (part.weights > 0).all()
        assert (shape.classify(*cell) == "outside") == (len(part.points) == 0)
    return inside[0].join(inside[1:]), boundary[0].join(boundary[1:])


@settings(derandomize=True, deadline=None, max_examples=60)
@given(flat_shapes, st.integers(1, 4))
def test_rules_in_two_dimensions(shape, pieces):
    assume(not shape.is_empty)
    assert imbalance(*over_cells(shape, pieces, 12)) < 1e-9


@settings(derandomize=True, deadline=None, max_examples=25)
@given(solid_shapes, st.integers(1, 2))
def test_rules_in_three_dimensions(shape, pieces):
    assume(not shape.is_empty)
    assert imbalance(*over_cells(shape, pieces, 8)) < 1e-4


@settings(derandomize=True, deadline=None, max_examples=40)
@given(flat_shapes | solid_shapes)
def test_samples(shape):
    assume(not shape.is_empty)
    rng = np.random.default_rng(0)
    inside, boundary = shape.sample(2000, rng), shape.sample_boundary(2000, rng)
    assert len(inside.points) == len(boundary.points) == 2000
    assert shape.contains(inside.points).all()
    assert shape.touches(boundary.points).all()
    assert imbalance(inside, boundary) < 5e-3
