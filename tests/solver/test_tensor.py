"""A box as one tensor-product element, against closed forms."""

import numpy as np
import pytest
from numpy import exp, pi, sin
from scipy.special import erf

from symbolic_pinn import compiler, solution
from symbolic_pinn.solver.spectral import choice
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.tensor.axes import axis_basis

SQUARE = "x in [0, 1]; y in [0, 1]; t in [0, 1]\n"
STRIP = "x in [0, 1] periodic; y in [0, 1]; t in [0, 1]\n"
TORUS = "x in [0, 1] periodic; y in [0, 1] periodic; t in [0, 1]\n"
RING = "x in [0, 1] periodic; t in [0, 1]\n"


@pytest.fixture
def one_element(monkeypatch):
    """Fails a solve that goes on to another scheme."""
    monkeypatch.setattr(Discretiser, "first", lambda *_: pytest.fail("the general mesh was used"))
    monkeypatch.setattr(choice, "LeastSquares", lambda *_: pytest.fail("least squares was used"))


def solve(text, tol=1e-4, data=None):
    return solution.solve(compiler.compile_model(text, data=data), tol=tol)


def scattered(found, count=1500):
    rng = np.random.default_rng(0)
    return {c.name: rng.uniform(c.low, c.high, count) for c in found.model.coordinates}


def error(found, field="u", exact="g"):
    points = scattered(found)
    truth = found.evaluate(exact, **points) if isinstance(exact, str) else exact(**points)
    return np.sqrt(np.mean((found.evaluate(field, **points) - truth) ** 2)) / truth.std()


def slab(x, t):
    """A unit slab that starts at 1 between walls at 0, by images."""
    return sum((-1) ** k * (erf((x - k) / 2 / t**0.5) - erf((x - k - 1) / 2 / t**0.5)) / 2 for k in range(-4, 5))


CASES = {
    "values": SQUARE + "g = exp(-0.5*t)*sin(2*x + 1)*cos(y); u_t = 0.1*laplace(u); u = g on boundary",
    "fluxes": SQUARE + "g = 5 + exp(-pi^2*t/2)*cos(pi*x)*cos(2*pi*y); u_t = 0.1*laplace(u); dn(u) = 0 on boundary",
    "robin": SQUARE + "g = exp(-t)*cos(x - 0.5)*cos(y - 0.5); 2*u_t = laplace(u); dn(u) + tan(0.5)*u = 0 on boundary",
    "each face its own": SQUARE
    + "g = exp(2*x + y + 0.6*t); u_t = 0.1*u_xx + 0.2*u_yy\n"
    + "u = g at x = 0; u_x = 2*g at x = 1; 3*u_y - u = 2*g at y = 0; 2*u = 2*g at y = 1",
    "source": SQUARE + "g = sin(9*t)*x*(1 - x)*exp(y); u_t - laplace(u) = g_t - laplace(g); u = g on boundary",
    "even data": SQUARE + "g = (x - 0.5)^2 + (y - 0.5)^2 + 4*t; u_t = laplace(u); u = g on boundary",
    "advection": SQUARE
    + "g = exp(-0.5*t)*sin(2*x + y - 1.5*t); u_t + u_x - 0.5*u_y = 0.1*laplace(u); u = g on boundary",
    "strip": STRIP
    + "g = exp(-0.05*pi^2*t)*sin(2*pi*(x - t))*sin(pi*y); u_t + u_x = 0.01*laplace(u); u = 0 on boundary",
    "transport": TORUS + "g = exp(sin(2*pi*(x - t)) + cos(2*pi*(y + t/2))); u_t + u_x - u_y/2 = 0",
    "dispersion": RING + "g = sin(2*pi*x + 0.08*pi^3*t); u_t + 0.01*u_xxx = 0",
    "wave": SQUARE + "g = sin(3*x + 4*y - 5*t); u_tt = laplace(u); u = g on boundary; u_t = g_t at t = 0",
    "reaction": SQUARE
    + "g = 1/(1 + exp((0.6*x + 0.8*y)/sqrt(0.06) - 5*t/6))^2; u_t = 0.01*laplace(u) + u*(1 - u); u = g on boundary",
    "burgers": RING + "e = exp(-0.2*pi^2*t); g = 0.2*pi*e*sin(2*pi*x)/(2 + e*cos(2*pi*x)); u_t + u*u_x = 0.05*u_xx",
    "cube": "x in [0, 1]; y in [0, 2]; z in [-1, 1]; t in [0, 1]\n"
    + "g = exp(-3*t)*sin(x)*cos(y)*cos(z); u_t = laplace(u); u = g on boundary",
    # What a coarse grid would take for a smooth field, or for nothing:
    "narrow source": SQUARE
    + "g = x + t*exp(-((x - 0.37)^2 + (y - 0.61)^2)/0.004); u_t - 0.01*laplace(u) = g_t - 0.01*laplace(g)\n"
    + "u = g on boundary",
    "pulse": SQUARE + "g = x + 9*y*exp(-((t - 0.63)/0.003)^2); u_t - laplace(u) = g_t; u = g on boundary",
    **{
        f"{name} {k}": text.replace("K", str(k))
        for k in (12, 18, 23, 36)
        for name, text in {
            "ripple": TORUS + "g = cos(2*pi*(y - t)) + 0.01*cos(2*pi*K*x); u_t + u_y = 0",
            "rippled source": TORUS
            + "g = cos(2*pi*y) + t*cos(2*pi*K*x); u_t - 1e-4*laplace(u) = g_t - 1e-4*laplace(g)",
            "rippled wall": "x in [0, 1] periodic; y in [0, 0.05]; g = 20*y + exp(-2*pi*K*y)*cos(2*pi*K*x)\n"
            + "laplace(u) = 0; u = g on boundary",
        }.items()
    },
    "faint load in step with a wave": "x in [0, 1] periodic; t in [0, 5]\n"
    + "g = sin(2*pi*(x - t)) + 2e-4*t*cos(60*pi*(x - t)); u_t + u_x = g_t + g_x",
    "faint resonance": "x in [0, 1] periodic; t in [0, 2]; w = 60*pi; u_t = g_t at t = 0\n"
    + "g = sin(2*pi*x)*cos(2*pi*t) + 5e-4*t*sin(w*t)*cos(w*x); u_tt - u_xx = g_tt - g_xx",
    "faint load for long": "x in [0, 1] periodic; t in [0, 20]\n"
    + "g = sin(2*pi*x)*cos(10*t) + 5e-5*t*cos(60*pi*x); u_t - 1e-9*u_xx = g_t - 1e-9*g_xx",
    "harmonics": RING + "s = cos(10*pi*x); g = s/sqrt(1 + 0.2*t*s^2); u_t = 1e-12*u_xx - 0.1*u^3",
}


@pytest.mark.usefixtures("one_element")
@pytest.mark.parametrize("name", CASES)
def test_closed_forms(name):
    found = solve(CASES[name] + "; u = g at t = 0" * ("t in" in CASES[name]))
    assert found.converged
    assert error(found) < 1e-4


@pytest.mark.usefixtures("one_element")
def test_a_start_that_clashes_with_the_walls_of_a_cube():
    found = solve(
        "x in [0, 1]; y in [0, 1]; z in [0, 1]; t in [0, 0.1]; u_t = laplace(u); u = 1 at t = 0; u = 0 on boundary",
        3e-3,
    )
    assert found.converged
    assert error(found, exact=lambda x, y, z, t: slab(x, t) * slab(y, t) * slab(z, t)) < 3e-3


@pytest.mark.usefixtures("one_element")
def test_coupled_fields_with_their_own_conditions():
    found = solve(
        STRIP + "g = exp(-t)*cos(2*pi*x)*sin(pi*y); h = 2 + t*cos(pi*y)\n"
        "u_t - 0.1*laplace(u) + u*v - 3*v = g_t - 0.1*laplace(g) + g*h - 3*h\n"
        "v_t - laplace(v) - u^2 = h_t - laplace(h) - g^2\n"
        "u = 0 on boundary; v_y = 0 on boundary; u = g at t = 0; v = h at t = 0"
    )
    assert found.converged
    assert max(error(found), error(found, "v", "h")) < 1e-4


@pytest.mark.usefixtures("one_element")
def test_tight_tolerances_hold_for_derivatives_of_a_fourier_series():
    found = solve(CASES["strip"] + "; u = g at t = 0", 1e-10)
    assert found.converged
    assert error(found) < 1e-10
    assert error(found, "u_xx", "g_xx") < 1e-8


@pytest.mark.usefixtures("one_element")
def test_a_fit_that_breaks_the_symmetry_of_its_guess():
    def exact(x, y, t):
        return exp(-0.14 * pi**2 * t) * sin(pi * y) * (sin(pi * x) + 0.3 * exp(-0.21 * pi**2 * t) * sin(2 * pi * x))

    x, y, t = np.random.default_rng(1).random((3, 40))
    found = solve(
        SQUARE + "unknown D ~ 0.1; unknown a ~ 0; u_t = D*laplace(u); u = 0 on boundary\n"
        "u = sin(pi*y)*(sin(pi*x) + a*sin(2*pi*x)) at t = 0",
        data={"x": x, "y": y, "t": t, "u": exact(x, y, t)},
    )
    assert found.converged
    assert [found.unknowns[name].value for name in ("D", "a")] == pytest.approx([0.07, 0.3], rel=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + "g = exp(-t)*sin(x + y); u_t = 0.25*(laplace(u) + 2*u_xy); u = g on boundary; u = g at t = 0",
        SQUARE + "g = sin(x - t + y); u_t + u_x = 0; u = g at x = 0; u = g at t = 0",
        "x in [0, 1]; y in [0, 1]; g = y + exp(-x/2e-4); laplace(u) = laplace(g); u = g on boundary",
    ],
)
def test_what_does_not_suit_one_element_goes_to_the_general_mesh(text, monkeypatch):
    meshes, first = [], Discretiser.first
    monkeypatch.setattr(Discretiser, "first", lambda *arguments: meshes.append(1) or first(*arguments))
    found = solve(text, 1e-3)
    assert meshes
    assert found.converged
    assert error(found) < 1e-3


@pytest.mark.parametrize("rate", [1e2, 1e9])
def test_a_fast_exchange_does_not_freeze_the_slow_diffusion(rate):
    found = solve(
        SQUARE + f"k = {rate}; s = cos(pi*x)*cos(pi*y); b = 0.09*pi^2; c = b^2/(k + sqrt(k^2 + b^2))\n"
        "g = s*exp((c - 0.11*pi^2)*t); u = s at t = 0; v = s*(1 + (b + c)/k) at t = 0\n"
        "u_t = 0.1*laplace(u) - k*(u - v); v_t = 0.01*laplace(v) + k*(u - v)\n"
        "dn(u) = 0 on boundary; dn(v) = 0 on boundary"
    )
    assert found.converged
    assert error(found) < 1e-4


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("mirrored", [False, True])
def test_an_axis_is_orthonormal_and_converts_to_legendre(periodic, mirrored):
    axis, x = axis_basis(14, 17, periodic, mirrored), np.linspace(-1, 1, 9)
    (nodes, weights), degrees = axis.rule, axis.legendre_degrees(12)
    assert (axis.table(nodes).T * weights) @ axis.table(nodes) == pytest.approx(np.eye(axis.size), abs=1e-12)
    assert axis.table(x) @ axis.derivative(2) == pytest.approx(axis.table(x, 2), abs=1e-8)
    series = np.polynomial.legendre.legvander(x, degrees[-1])[:, degrees] * np.sqrt(2 * degrees + 1)
    assert (series @ axis.to_legendre(12) if periodic else series) == pytest.approx(axis.table(x), abs=1e-9)
