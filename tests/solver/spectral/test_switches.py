"""Events, switches and narrow features that depend on a field, and errors that an ODE amplifies."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import erf

from symbolic_pinn import compiler, solution

pytestmark = pytest.mark.filterwarnings("ignore::symbolic_pinn.ConvergenceWarning")

BALL = "y'' = -9.81; y(0) = {0} + 1; y'(0) = 0; when y < {0}: y' = -{1}*y'"
FALL = (2 / 9.81) ** 0.5


def solve(text, tol=1e-7, **options):
    return solution.solve(compiler.compile_model(text, **options), tol=tol)


def error(found, truth):
    t = found.model.coordinates[0].high * (np.arange(300) + 0.37) / 300
    return np.sqrt(np.mean((found.evaluate("y", t=t) - truth(t)) ** 2)) / np.std(truth(t))


def bounces(t, kept=1.0, gravity=9.81):
    fall = (2 / gravity) ** 0.5
    landings = fall * (1 + 2 * np.append(0, np.cumsum(kept ** np.arange(1, 60))))
    count = landings.searchsorted(t)
    return gravity / 2 * (landings[count] - t) * (t - np.append(-fall, landings)[count])


def friction(t):
    swings = np.floor(t / np.pi)
    return np.where(swings < 5, (-1) ** swings * (0.1 + (0.95 - 0.2 * swings) * np.cos(t - swings * np.pi)), -0.05)


def doses(t):
    return sum(np.exp(-0.2 * (t - 12 * k)) * (t > 12 * k) for k in range(5))


def steep(slope, start):
    """A switch as a ramp, which a stiff solver takes."""
    return lambda t: solve_ivp(slope, (0, t[-1]), start, "Radau", t, rtol=1e-8, atol=1e-10, max_step=0.2).y[0]


CASES = {
    "ball": ("t in [0, 3]; " + BALL.format(0, 0.8), lambda t: bounces(t, 0.8)),
    "neuron": (
        "t in [0, 20]; y' = 1.3 - y; y(0) = 0; when y > 1: y = 0",
        lambda t: 1.3 * (1 - np.exp(-(t % np.log(1.3 / 0.3)))),
    ),
    "doses": ("t in [0, 58]; y' = -0.2*y; y(0) = 1; when mod(t, 12) < 1: y = y + 1", doses),
    "a touch": (
        "t in [0, 30]; x'' = -x; y' = 0; x(0) = 0; x'(0) = 1; y(0) = 0; when x > 0.99999: y = y + 1",
        lambda t: np.floor((t - np.arcsin(0.99999)) / (2 * np.pi)) + 1,
    ),
    "never reached": ("t in [0, 200]; y' = -y; y(0) = 1; when y < 0: y = 1", lambda t: np.exp(-t)),
    "a cascade": (
        "t in [0, 3.5]; y' = 1; w' = 0; y(0) = 0; w(0) = 0; when y > 1: w = 1; when w > 0.5: w = 0, y = 0",
        lambda t: t % 1,
    ),
    "friction": ("t in [0, 30]; y'' = -y - 0.1*sign(y'); y(0) = 1.05; y'(0) = 0", friction),
    "sliding on a circle": (
        "t in [0, 20]; k = sign(1 - x^2 - y^2); x' = k*x - y; y' = k*y + x; x(0) = 0.1; y(0) = 0",
        lambda t: np.minimum(0.1 * np.exp(t), 1) * np.sin(t),
    ),
    "sliding that ends": (
        "t in [0, 48]; y' = (10 + 12*sin(t/4) - y)/2 + (8 if y < 20 else 0); y(0) = 15",
        steep(lambda t, y: (10 + 12 * np.sin(t / 4) - y) / 2 + 8 * np.clip((20 - y) * 1e5, 0, 1), [15]),
    ),
    "a schedule": (
        "t in [0, 24]; y' = (10 - y)/2 + (10 if y < (20 if 6 < t < 18 else 15) else 0); y(0) = 15",
        steep(lambda t, y: (10 - y) / 2 + 10 * np.clip((15 + 5 * (6 < t < 18) - y) * 1e5, 0, 1), [15]),
    ),
    "a tank": ("t in [0, 5]; y' = -sqrt(max(y, 0)); y(0) = 1", lambda t: np.maximum(1 - t / 2, 0) ** 2),
    "at rest on a root": ("t in [0, 5]; y' = -sign(y)*sqrt(abs(y)); y(0) = 1", lambda t: np.maximum(1 - t / 2, 0) ** 2),
    "stairs": (
        "t in [0, 3]; y' = 1 + floor(y); y(0) = 0",
        lambda t: np.interp(t, np.append(0, np.cumsum(1 / np.arange(1, 30))), np.arange(30)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_events_and_switches(name):
    text, truth = CASES[name]
    assert (found := solve(text, 1e-6)).converged, found.message
    assert error(found, truth) < 1e-5  # the width of the ramps


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["box", "bell"])
def test_a_narrow_latent_heat_is_never_stepped_over(shape, seed):
    rng = np.random.default_rng(seed)
    at, width = round(rng.uniform(10, 60), 3), float(f"{10 ** rng.uniform(-4, -1):.3g}")
    z = f"((y - {at})/{width})"
    peak = f"(0.5 if abs({z}) < 1 else 0)" if shape == "box" else f"exp(-{z}^2)/sqrt(pi)"
    found = solve(f"t in [0, 100]; (1 + 30/{width}*{peak})*y' = 1; y(0) = 0", 1e-5)
    y = found.evaluate("y", t=(t := np.linspace(0, 100, 41)))
    melted = np.clip((y - at) / width, -1, 1) if shape == "box" else erf((y - at) / width)
    outside = abs(y - at) > 5 * width
    assert found.converged
    assert (y + 15 * (1 + melted))[outside] == pytest.approx(t[outside], abs=1e-3)


@pytest.mark.parametrize(("floor", "kept"), [(0, 0.8), (1, 0.5), (1, 0.01), (0, 0)])
def test_events_that_pile_up_end_the_solve_where_they_do(floor, kept):
    found = solve("t in [0, 10]; " + BALL.format(floor, kept), 1e-4)
    assert not found.converged
    assert (
        f"past t = {FALL * (1 + kept) / (1 - kept):.6g}, since the events `when y < {floor}` pile up" in found.message
    )


@pytest.mark.parametrize(
    ("text", "truth", "values"),
    [
        (
            "t in [0, 2.5]; unknown a ~ 9, b ~ 0.85; y'' = -a; y(0) = 1; y'(0) = 0; when y < 0: y' = -b*y'",
            lambda t: bounces(t, 0.8),
            (9.81, 0.8),
        ),
        (
            "t in [0, 20]; unknown a ~ 1.1, b ~ 0.08; y'' = -a*y - b*sign(y'); y(0) = 1.05; y'(0) = 0",
            friction,
            (1, 0.1),
        ),
    ],
)
def test_fits_follow_the_instants_of_switches(text, truth, values):
    t = np.linspace(0.01, 1, 60) * compiler.compile_model(text).coordinates[0].high
    found = solve(text, 1e-6, data={"t": t, "y": truth(t) + 1e-3 * np.random.default_rng(0).normal(size=len(t))})
    assert found.converged
    for name, value in zip("ab", values, strict=True):
        assert abs(found.unknowns[name].value - value) < 4 * found.unknowns[name].stderr < 0.01 * value


def test_a_small_oscillation_that_is_pumped_up_is_followed():
    found = solve("t in [0, 200]; y'' + (1 + 0.3*cos(2*t))*(y - 1) = 0; y(0) = 1 + 1e-7; y'(0) = 0", 0.1)
    swing = solve_ivp(
        lambda t, y: [y[1], -(1 + 0.3 * np.cos(2 * t)) * y[0]], (0, 200), [1, 0], rtol=1e-7, dense_output=True
    ).sol
    assert found.converged
    assert error(found, lambda t: 1 + 1e-7 * swing(t)[0]) < 0.1


@pytest.mark.parametrize(
    "text",
    [
        "t in [0, 100]; x' = 10*(y - x); y' = x*(28 - z) - y; z' = x*y - 8/3*z; x(0) = 1; y(0) = 1; z(0) = 1",
        "t in [0, 22]; y' = (t - 10)*(y - 5) - (y - 5)^3; y(0) = 6",
        "t in [0, 90]; x' = sign(t - 42)*(x - y)*(1 - x + y); y' = 1 - y; x(0) = 1.5; y(0) = 1",
    ],
    ids=["chaos", "lost beside an offset", "lost in a difference"],
)
def test_amplified_rounding_is_not_converged(text):
    found = solve(text, 1e-4 if "z'" in text else 0.1)
    assert not found.converged
    assert "errors grow with time" in found.message


def test_a_switch_that_falls_within_rounding_of_the_end_of_a_step():
    doses = solve("t in [0, 48]; field c, n; c' = -0.1*c; n' = 0; c(0) = 5; n(0) = 0; when mod(t, 8) < 0.25: n = n + 1")
    assert doses.converged and doses.evaluate("n", t=[7, 9, 47]) == pytest.approx([0, 1, 5])
    tank = solve("t in [0, 1000]; h' = -0.004*sqrt(max(h, 0)) + (0.002 if t > 800 else 0); h(0) = 1", 1e-5)
    root = tank.evaluate("sqrt(h)", t=1000)
    assert tank.converged and -250 * (2 * root + np.log(1 - 2 * root)) == pytest.approx(200, rel=1e-4)


@pytest.mark.parametrize(
    "motion",
    [
        "field X, y, F; X'' = -F*X; y'' = -F*y - 9.81; X'(0) = 0; y'(0) = 0",
        "field X, y, U, V, F; X' = U; y' = V; U' = -F*X; V' = -F*y - 9.81; U(0) = 0; V(0) = 0",
    ],
)
def test_a_pendulum_whose_length_is_a_constraint(motion):
    found = solve(f"t in [0, 6]; {motion}; X^2 + y^2 = 1; X(0) = 1; y(0) = 0")
    angle = steep(lambda t, y: [y[1], -9.81 * np.sin(y[0])], [np.pi / 2, 0])
    assert found.converged and error(found, lambda t: -np.cos(angle(t))) < 1e-6
