"""The Galerkin method's derivatives against finite differences, what it conserves, and closed forms."""

import numpy as np
import pytest
from numpy import exp, hypot, pi, sin
from scipy.special import j0, jn_zeros

from symbolic_pinn import load

TIME = np.array([0.3])
RING = "x in [0, 1] periodic; t in [0, 1]"
FORMS = [
    f"{RING}; u_t + u*u_x = ((1 + u^2)*u_x)_x - mean(u^2); u = sin(2*pi*x) at t = 0",
    f"{RING}; u_t + u*u_x + u_xx + u_xxxx = 0; u = sin(2*pi*x) at t = 0",
    "x in [0, 1]; t in [0, 1]; u_tt = u_xx - sin(u); u = 0 at t = 0; u_t = x at t = 0; dn(u) = -u^3 - u on boundary",
    "(x, y) in disk((0, 0), 1); k = 5 if x^2 + y^2 < 0.2 else 1; div(k*grad(u)) = exp(u); u = x on boundary",
    "x in [0, 1]; y in [0, 1]; field u, v, p; U = (u, v); dot(U, grad(U)) + grad(p) = laplace(U); div(U) = 0"
    "; U = (0.7, 0.7) on boundary; mean(p) = 0",
]


def smooth_state(system):
    """A constant, and a small random part: the Jacobian leaves out terms of the size of the jumps and defects."""
    noise = np.random.default_rng(0).normal(size=(system.weak.order + 1, 1, system.operator.size))
    return 0.7 * system.unknowns.unit + 1e-4 * noise * active(system)


def active(system):
    return np.append(system.operator.active, np.ones(len(system.weak.lumped)))


@pytest.mark.parametrize("text", FORMS)
def test_the_jacobian_is_the_residuals_derivative(prepare, galerkin, text):
    driver = prepare(text)
    system = galerkin(driver, 2, 5)
    state, direction = smooth_state(system), np.random.default_rng(1).normal(size=system.operator.size) * active(system)
    pencil = system.jacobian(TIME, state, driver.setting)
    for order, step in enumerate(1e-6 * np.eye(len(state))[:, :, None, None] * direction):
        up, down = (system.residual(TIME, state + sign * step, driver.setting)[0] for sign in (1, -1))
        expected = (up - down) / 2e-6
        assert np.linalg.norm(pencil.times(order, direction) - expected) <= 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "text",
    [
        f"{RING}; u_t + (u^2/2)_x = 0.1*u_xx; u = sin(2*pi*x) at t = 0",
        f"{RING}; u_t + u*u_x + u_xxx = 0; u = sin(2*pi*x) at t = 0",
        "(x, y) in disk((0, 0), 1); t in [0, 1]; u_t = laplace(u); dn(u) = 0 on boundary; u = 1 + x at t = 0",
    ],
)
def test_a_divergence_adds_up_to_nothing_even_for_a_rough_state(prepare, galerkin, text):
    driver = prepare(text)
    system = galerkin(driver, 4, 3)
    state = np.random.default_rng(0).normal(size=(2, 1, system.operator.size)) * [[[1]], [[0]]]
    means = system.residual(TIME, state, driver.setting)[0].reshape(system.operator.shape)[:, 0, 0]
    assert abs(means.sum()) < 1e-11 * abs(means).sum()


def test_the_total_is_kept_far_below_the_tolerance(solve):
    solved = solve(f"{RING}; u_t + u*u_x = 0.02*u_xx; u = 1 + sin(2*pi*x) at t = 0", tol=1e-2)
    nodes = (np.arange(20_000) + 0.5) / 20_000
    assert solved.evaluate("u", x=nodes[:, None], t=[0.3, 1.0]).mean(axis=0) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "at", "model"),
    [
        (
            "x in [0, 1]; t in [0, 1]; u_t = a*u_xx; u = b*sin(pi*x) at t = 0; u = 0 on boundary",
            "xt",
            lambda x, t, a, b: b * sin(pi * x) * exp(-a * pi**2 * t),
        ),
        (
            "(x, y) in disk((0.5, 0.5), 0.8); -a*laplace(u) = 4; u = b*x on boundary",
            "xy",
            lambda x, y, a, b: b * x + (0.64 - (x - 0.5) ** 2 - (y - 0.5) ** 2) / a,
        ),
    ],
)
def test_sensitivities_give_the_standard_errors_of_finite_differences(fit, text, at, model):
    points = dict(zip(at, np.random.default_rng(2).random((2, 40)), strict=True))
    fit(f"unknown a ~ 0.2, b ~ 1; {text}", "u", points, model, 0.01, a=0.3, b=1.5)


ROOT = jn_zeros(0, 1)[0]
CLOSED_FORMS = {
    "heat on a disk": (
        f"(x, y) in disk((0, 0), 1); t in [0, 0.2]; u_t = laplace(u); u = 0 on boundary"
        f"; u = besselj(0, {ROOT}*sqrt(x^2 + y^2)) at t = 0",
        1e-4,
        {"u": lambda x, y, t: j0(ROOT * hypot(x, y)) * exp(-(ROOT**2) * t)},
    ),
    "a shock": (
        "x in [0, 1]; t in [0, 1]; u_t + u*u_x = 0; u = (0.8 if x < 0.2 else 0.2) at t = 0; u = 0.8 at x = 0",
        1e-1,
        {"u": lambda x, t: np.where(x < 0.2 + t / 2, 0.8, 0.2)},
    ),
    "a porous medium": (
        "x in [-3, 3]; t in [1, 4]; u_t = (u*u_x)_x/6; u = max(0, 1 - x^2) at t = 1; u_x = 0 on boundary",
        1e-2,
        {"u": lambda x, t: np.maximum(0, 1 - x**2 / t ** (2 / 3)) / t ** (1 / 3)},
    ),
    "a potential with no initial value": (
        "x in [0, 1]; t in [0, 1]; field u, v; u_t = 0.1*u_xx - v; -v_xx = pi^2*u; u = sin(pi*x) at t = 0"
        "; u = 0 on boundary; v = 0 on boundary",
        1e-6,
        dict.fromkeys("uv", lambda x, t: sin(pi * x) * exp(-(0.1 * pi**2 + 1) * t)),
    ),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_a_closed_form_is_met_and_survives_saving(check, tmp_path, name):
    text, tol, exact = CLOSED_FORMS[name]
    solved = check(text, tol=tol, **exact)
    solved.save(tmp_path / "saved.safetensors")
    at = {c.name: c.low + (c.high - c.low) * np.array([0.3, 0.45, 0.6]) for c in solved.model.coordinates}
    again = load(tmp_path / "saved.safetensors")
    assert again.converged and again.evaluate("u_x", **at) == pytest.approx(solved.evaluate("u_x", **at), rel=1e-12)


def test_a_cantilever_sags_as_beam_theory_says(solve):
    """Without lateral contraction, the tip sags by w*L^4/(8*E*I), and by w*L^2/(2*k*G*A) more through shear."""
    text = "x in [0, 20]; y in [0, 1]; field u, v; U = (u, v); stress = 1e5*sym(grad(U)); div(stress) = (0, 1)"
    solved = solve(f"{text}; U = 0 at x = 0; dot(normal, stress) = 0 elsewhere", tol=1e-3)
    assert solved.converged
    assert solved.evaluate("v", x=20, y=0.5) == pytest.approx(-(1.5 * 20**4 + 1.2 * 20**2) / 1e5, rel=1e-3)
