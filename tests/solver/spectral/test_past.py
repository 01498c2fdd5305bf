"""Delays, memory integrals and fractional derivatives, against closed forms and equivalent ODEs."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import erfcx, gammaln

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.solver.spectral.time.past.memory import MemoryKernel


def solved(text, tol=1e-7, **options):
    found = solution.solve(compiler.compile_model(text, **options), tol=tol)
    assert found.converged, found.message
    return found


def times(found):
    time = found.model.coordinates[found.model.time]
    return time.low + (time.high - time.low) * (np.arange(200) + 0.37) / 200


def by_steps(t, delay=1.0):
    """y' = -y(t - delay), with y = 0 before the start and 1 at it."""
    return sum((-np.maximum(t - k * delay, 0)) ** k / math.factorial(k) for k in range(25))


def mittag_leffler(order, z):
    k = np.arange(300)[:, None]
    return (np.sign(z) ** k * np.exp(k * np.log(np.abs(z)) - gammaln(order * k + 1))).sum(axis=0)


def as_ode(slope, start):
    return lambda t: solve_ivp(slope, (0, t[-1]), start, "LSODA", t, rtol=1e-12, atol=1e-14).y[0]


ODES = {
    "jump at the start": ("t in [0, 10]; y' = -y(t - 1); y = 0 before t = 0; y(0) = 1", by_steps),
    "pantograph": ("t in [0, 5]; y' = (exp(t/2)*y(t/2) + y)/2; y(0) = 1", np.exp),
    "short delay": (
        "t in [0, 50]; y' = -0.1*exp(-1e-4)*y(t - 1e-3); y = exp(-t/10) before t = 0",
        lambda t: np.exp(-t / 10),
    ),
    "neutral": (
        "t in [0, 2]; y' = y + y'(t - 1); y = 1 before t = 0",
        lambda t: np.exp(t) + np.maximum(t - 1, 0) * np.exp(t - 1),
    ),
    "delay by the state": ("t in [0, 2]; y' = y(t - y/4)*exp(y/4); y = exp(t) before t = 0", np.exp),
    "sampled": ("t in [0, 6]; y' = -y(floor(t))/2; y(0) = 1", lambda t: 0.5 ** np.floor(t) * (1 - t % 1 / 2)),
    "delayed relay": ("t in [0, 12]; y' = -sign(y(t - 1)); y = 1 before t = 0", lambda t: abs(t % 4 - 2) - 1),
    "second kind": ("t in [0, 6]; field y; y = t - integral((t - s)*y(s) for s in [0, t])", np.sin),
    "Abel": ("t in [0, 2]; field y; integral(y(s)/sqrt(t - s) for s in [0, t]) = t", lambda t: 2 / np.pi * t**0.5),
    "nonlinear memory": (
        "t in [0, 10]; y' = 1 - integral(exp(2*(s - t))*y(s)^3 for s in [0, t]); y(0) = 0",
        as_ode(lambda t, y: [1 - y[1], y[0] ** 3 - 2 * y[1]], [0, 0]),
    ),
    "short memory": (
        "t in [0, 10]; y' = -integral(1e4*exp(-1e4*s)*y(t - s) for s in [0, t]); y(0) = 1",
        as_ode(lambda t, y: [-y[1], 1e4 * (y[0] - y[1])], [1, 0]),
    ),
    "window": (
        "t in [0, 4]; y' = integral(y(s) for s in [t - 1, t])/(1 - exp(-1)); y = exp(t) before t = 0",
        np.exp,
    ),
    "infinite past": (
        "t in [0, 20]; y' = y*(1 - integral(exp(s - t)*y(s) for s in [-inf, t])); y = 0.1 before t = 0",
        as_ode(lambda t, y: [y[0] * (1 - y[1]), y[0] - y[1]], [0.1, 0.1]),
    ),
    "late start": ("t in [100, 101]; diff(y, t, 0.5) = -y; y(100) = 1", lambda t: erfcx(np.sqrt(t - 100))),
    "Bagley-Torvik": (
        "t in [0, 10]; y'' + diff(y, t, 1.5) + y = 2 + 4*sqrt(t/pi) + t^2; y(0) = 0; y'(0) = 0",
        lambda t: t**2,
    ),
}


@pytest.mark.parametrize("name", ODES)
def test_odes(name):
    text, truth = ODES[name]
    found = solved(text, 1e-6)
    assert np.std(found.evaluate("y", t=times(found)) - truth(times(found))) < 1e-6 * np.std(truth(times(found)))


@pytest.mark.parametrize("seed", range(5))
def test_any_order_relaxes_as_the_mittag_leffler_function(seed):
    order = round(np.random.default_rng(seed).uniform(0.1, 1.95), 3)
    found = solved(f"t in [0, 1]; diff(y, t, {order}) = -0.8*y; y(0) = 1" + "; y'(0) = 0" * (order > 1))
    t = times(found)
    assert found.evaluate("y", t=t) == pytest.approx(mittag_leffler(order, -0.8 * t**order), abs=1e-7)


ROD = "x in [0, 1]; t in [0, 2]; u = 0 on boundary\n"
PDES = {
    "subdiffusion": ("diff(u, t, 0.5) = u_xx; u = sin(pi*x) at t = 0", lambda t: erfcx(np.pi**2 * np.sqrt(t))),
    "delay": ("u_t = u_xx/pi^2 + 2*exp(0.3)*u(x, t - 0.3); u = exp(t)*sin(pi*x) before t = 0", np.exp),
    "delayed flux": (
        "u_t = (2*u_xx + exp(0.3)*u_xx(x, t - 0.3))/pi^2 + 4*u; u = exp(t)*sin(pi*x) before t = 0",
        np.exp,
    ),
    "flux with memory": (
        "u_t = integral(exp(s - t)*u_xx(x, s) for s in [0, t]); u = sin(pi*x) at t = 0",
        as_ode(lambda t, y: [y[1], -(np.pi**2) * y[0] - y[1]], [1, 0]),
    ),
}


@pytest.mark.parametrize("name", PDES)
def test_pdes(name):
    found = solved(ROD + PDES[name][0], 1e-5)
    t = times(found)
    assert found.evaluate("u", x=0.3, t=t) == pytest.approx(math.sin(0.3 * np.pi) * PDES[name][1](t), abs=3e-5)


def test_a_nonlinear_memory_in_a_pde_agrees_with_a_field_for_it():
    start = "x in [0, 1]; t in [0, 2]; u = sin(pi*x) at t = 0; u = 0 on boundary; u_t = u_xx/10 - "
    found = solved(start + "integral(exp(s - t)*u(x, s)^2 for s in [0, t])", 1e-5)
    other = solved(start + "w; w_t = u^2 - w; w = 0 at t = 0", 1e-5)
    t = times(found)
    assert found.evaluate("u", x=0.4, t=t) == pytest.approx(other.evaluate("u", x=0.4, t=t), abs=1e-5)


def test_a_fractional_front_keeps_its_mass_while_the_mesh_is_refined():
    found = solved(
        "x in [0, 6] periodic; t in [0, 2]; diff(u, t, 0.9) + u*u_x = 0.02*u_xx; u = sin(pi*x/3) at t = 0", 1e-3
    )
    assert found.evaluate("integral(u)", t=2) == pytest.approx(0, abs=1e-3)
    assert found.evaluate("u_x", x=3, t=2) < -5


def test_the_work_of_a_memory_grows_little_faster_than_the_span(monkeypatch):
    counts, evaluate = [], MemoryKernel.__call__

    def counted(*arguments, **options):
        counts[-1] += (values := evaluate(*arguments, **options)).size
        return values

    monkeypatch.setattr(MemoryKernel, "__call__", counted)
    for span in (60, 600):
        counts.append(0)
        solved(f"t in [0, {span}]; diff(y, t, 0.5) = sin(t) - y; y(0) = 1", 1e-4)
    assert counts[1] < 12 * counts[0]


def test_the_past_can_be_evaluated_and_saved(tmp_path):
    found = solved("t in [0, 4]; y' = -y(t - 1); y = 0 before t = 0; y(0) = 1")
    found.save(tmp_path / "delay.safetensors")
    found, t = spn.load(tmp_path / "delay.safetensors"), times(found)
    assert found.evaluate("y(t - 1)", t=t) == pytest.approx(by_steps(t - 1) * (t > 1), abs=1e-7)
    assert found.evaluate("integral(y(s) for s in [0, 3])") == pytest.approx(1 - by_steps(4.0), abs=1e-7)
    relaxed = solved("t in [0, 2]; diff(y, t, 0.4) = -y; y(0) = 1")
    assert relaxed.evaluate("diff(y, t, 0.4) + y", t=times(relaxed)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "truth", "value"),
    [
        ("y' = -y(t - a); y = 0 before t = 0; y(0) = 1", lambda t: by_steps(t, 1.2), 1.2),
        ("diff(y, t, a) = -y", lambda t: 2 * mittag_leffler(0.7, -(t**0.7)), 0.7),
        ("y' = -y + integral(exp(a*(s - t))*y(s) for s in [0, t]); y(0) = 1", lambda t: (1 + np.exp(-2 * t)) / 2, 1.0),
    ],
)
def test_fits(text, truth, value):
    t = np.linspace(0.1, 5, 40)
    readings = truth(t) + 1e-4 * np.random.default_rng(0).normal(size=len(t))
    estimate = solved(f"t in [0, 5]; unknown a > 0; {text}", 1e-5, data={"t": t, "y": readings}).unknowns["a"]
    assert abs(estimate.value - value) < 4 * estimate.stderr < 0.01


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("y' = integral(y(s)/(t - s) for s in [0, t]); y(0) = 1", "cannot be integrated"),
        ("y' = integral(sin(t*y(s)) for s in [0, t]); y(0) = 1", "takes both times"),
        ("y'' = y(t/2); y(0) = 1; y(3) = 0", "initial-value problem"),
    ],
)
def test_refusals(lines, message):
    with pytest.raises(spn.Error, match=message):
        solved("t in [0, 3]; " + lines)


@pytest.mark.parametrize(
    ("kernel", "oldest"),
    [
        ("(1/7 if 280 < t - s < 287 else 0)", "t - 365"),
        ("(2 if 9 < t - s < 9.5 else 0)", "-inf"),
        ("exp(-((t - s - 9)/0.02)^2)/(0.02*sqrt(pi))", "t - 20"),
    ],
)
def test_a_narrow_kernel_is_found_in_the_history(kernel, oldest):
    found = solved(f"t in [0, 8]; y' = -0.1*integral({kernel}*y(s) for s in [{oldest}, t]); y = 1 before t = 0")
    np.testing.assert_allclose(found.evaluate("y", t=times(found)), 1 - 0.1 * times(found), atol=1e-7)


def test_a_narrow_pulse_is_found_in_the_history():
    found = solved(
        """t in [0, 1]; field y, z; y' = 0; z = integral(y(s) for s in [t - 20, t])
        y = exp(-((t + 7)/1e-3)^2) before t = 0"""
    )
    assert found.evaluate("z", t=0.5) == pytest.approx(1e-3 * np.pi**0.5, rel=1e-7)


def test_an_echo_of_a_narrow_pulse():
    found = solved("t in [0, 0.4]; field y; y = exp(-((t - 0.013)/5e-4)^2) + 0.7*y(t - 0.11); y = 0 before t = 0", 1e-4)
    np.testing.assert_allclose(found.evaluate("y", t=0.013 + 0.11 * np.arange(4)), 0.7 ** np.arange(4), rtol=1e-4)
