"""Initial-value problems that have no weak form, which least squares solves one slab after another."""

import numpy as np
import pytest
from numpy import cos, exp, pi, sin, tanh

from symbolic_pinn.solver.spectral.least_squares import forward


@pytest.fixture(autouse=True)
def marches(monkeypatch):
    """Fails a test whose problem has found another route, and so no longer tests the march."""
    calls, marched = [], forward.marched
    monkeypatch.setattr(forward, "marched", lambda *given: calls.append(given) or marched(*given))
    yield
    assert calls


def test_oscillator_whose_law_changes(check):
    text = """t in [0, 200*pi]; u'' + u = 0 where t < 100*pi; u'' + 4*u = 0 where t > 100*pi
        u = 1 at t = 0; u' = 0 at t = 0"""
    check(text, u=lambda t: np.where(t < 100 * pi, cos(t), cos(2 * t)))


def test_relaxation_oscillator_that_is_switched_on(check, march):
    text = """t in [-1, 100]; y'' = 0 where t < 0; y'' = 20*(1 - y^2)*y' - y where t > 0
        y = 2 at t = -1; y' = 0 at t = -1"""
    t = np.linspace(0, 100, 2000)
    check(text, at={"t": t}, y=march(lambda t, y: [y[1], 20 * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], t)[0])


def test_front_whose_mass_is_given(check):
    text = """x in [0, 1]; t in [0, 1]; s = (x - 0.2 - 0.5*t)/0.04; g = 0.5 - 0.5*tanh(s); u_t + u*u_x = 0.01*u_xx
        u = g at t = 0; u = g at x = 1; integral(u) = integral(g)"""
    check(text, tol=1e-3, u=lambda x, t: 0.5 - 0.5 * tanh((x - 0.2 - 0.5 * t) / 0.04))


def test_string_that_starts_from_its_static_deflection(check):
    text = """x in [0, 1]; t in [0, 10]; u_tt = u_xx; u_xx = -pi^2*sin(pi*x) at t = 0; u_t = 0 at t = 0
        u = 0 on boundary"""
    check(text, u=lambda x, t: sin(pi * x) * cos(pi * t))


def test_density_that_is_normalised_at_the_start(check):
    text = """x in [-1, 1]; t in [0, 1]; g = exp(-100*x^2); u_t + 0.2*u_x = 0.005*u_xx
        u = g/integral(g) at t = 0; u = 0 on boundary"""
    check(text, tol=1e-3, u=lambda x, t: 10 * exp(-100 * (x - 0.2 * t) ** 2 / (1 + 2 * t)) / np.sqrt(pi * (1 + 2 * t)))


def test_field_on_the_wall_of_a_plate(check):
    text = """x in [0, 1]; y in [0, 1]; t in [0, 1]; field u(x, y, t), h(x, t); u_t = 0.1*(u_xx + u_yy)
        h_t = -0.2*pi^2*u(x, 0, t); u = cos(pi*x)*cos(pi*y) at t = 0; h = cos(pi*x) at t = 0; dn(u) = 0 on boundary"""
    check(text, tol=1e-3, h=lambda x, y, t: cos(pi * x) * exp(-0.2 * pi**2 * t))


def test_heat_in_four_dimensions(check):
    text = """a in [0, 1]; b in [0, 1]; c in [0, 1]; d in [0, 1]; t in [0, 1]; g = sin(a + b - c)*exp(d - 2*t)
        u_t = u_aa + u_bb + u_cc + u_dd; u = g at t = 0; u = g on boundary"""
    check(text, tol=1e-2, u=lambda a, b, c, d, t: sin(a + b - c) * exp(d - 2 * t))
