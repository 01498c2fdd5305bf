"""Corners whose error spreads over the whole domain, against closed forms."""

import warnings

import numpy as np
import pytest
from numpy import cos, pi

import symbolic_pinn as spn

X, Y = np.random.default_rng(0).uniform(-1, 1, (2, 5000))


def checkerboard(power):
    """The text of Kellogg's coefficient k and solution g, which goes as this power of the radius, and g's values."""
    side = pi / 4 - pi / (2 * power)
    sizes = cos(power * np.array([pi / 2 - side, pi / 4, side, pi / 4]))
    phases = [pi / 4, pi - side, 5 * pi / 4, 3 * pi / 2 + side]
    parts = [f"{size}*cos({power}*(atan2(-y, -x) + pi - ({phase})))" for size, phase in zip(sizes, phases, strict=True)]
    text = f"""x in [-1, 1]; y in [-1, 1]
        k = {1 / np.tan(pi * power / 4) ** 2} if (x > 0 and y > 0) or (x < 0 and y < 0) else 1
        g = (x^2 + y^2)^{power / 2}*({parts[0]} if x > 0 and y > 0 else {parts[1]} if y > 0 else
            {parts[2]} if x < 0 else {parts[3]})
        u = g on boundary"""
    angles = np.arctan2(Y, X) % (2 * pi)
    quadrants = (angles // (pi / 2)).astype(int)
    return text, np.hypot(X, Y) ** power * sizes[quadrants] * cos(power * (angles - np.take(phases, quadrants)))


def error(solution, exact, **points):
    return np.sqrt(np.mean((solution.evaluate("u", **points) - exact) ** 2)) / exact.std()


@pytest.mark.parametrize(("power", "tol"), [(0.25, 1e-4), (0.1, 1e-3)])
def test_conductors_that_touch_in_a_point(power, tol):
    text, exact = checkerboard(power)
    solution = spn.compile(f"{text}; div(k*grad(u)) = 0").solve(tol=tol)
    assert solution.converged and error(solution, exact, x=X, y=Y) < 1.5 * tol


def test_the_same_in_time():
    text, exact = checkerboard(0.25)
    solution = spn.compile(f"{text}; t in [0, 1]; u_t = div(k*grad(u)); u = g at t = 0").solve(tol=1e-4)
    assert solution.converged and error(solution, exact, x=X, y=Y, t=0.8) < 1.5e-4


def test_a_contrast_that_no_mesh_resolves_is_not_called_converged():
    text, exact = checkerboard(0.02)
    with warnings.catch_warnings(action="ignore", category=spn.ConvergenceWarning):
        solution = spn.compile(f"{text}; div(k*grad(u)) = 0").solve(tol=1e-3)
    assert not solution.converged and solution.error_estimate > error(solution, exact, x=X, y=Y)


@pytest.mark.parametrize("upper", ["y > 0 and x > 0 and y < 0.06*x + 1e-9", "x > 0 and abs(y - 0.06*x) < 1e-9"])
def test_a_crack_with_one_side_held(upper):
    half = pi - np.arctan(0.06)
    text = f"""(x, y) in polygon((-1, -1), (1, -1), (1, -0.06), (0, 0), (1, 0.06), (1, 1), (-1, 1))
        laplace(u) = 0; u = 0 on boundary where {upper}; dn(u) = 0 elsewhere
        u = (x^2 + y^2)^{pi / half / 8}*sin({pi / half / 4}*(atan2(-y, -x) + {half})) on box((-1, -1), (1, 1))"""
    x, y = (each[abs(Y) > 0.06 * X] for each in (X, Y))
    exact = np.hypot(x, y) ** (pi / half / 4) * np.sin(pi / half / 4 * (np.arctan2(-y, -x) + half))
    solution = spn.compile(text).solve(tol=2e-4)
    assert solution.converged and error(solution, exact, x=x, y=y) < 3e-4
