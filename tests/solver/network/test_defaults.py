"""`method="network"` with no settings, against closed forms."""

import warnings

import numpy as np
import pytest
import torch
from numpy import cos, exp, pi, sin
from scipy.special import erf
from torch import nn

import symbolic_pinn as spn
from symbolic_pinn.solver.network import deep, gauss_newton, singularities
from symbolic_pinn.solver.network.ansatz import AnsatzNetwork
from symbolic_pinn.solver.network.marching import can_march
from symbolic_pinn.solver.network.problem import TrainingProblem
from symbolic_pinn.solver.network.windows import WindowedNetwork
from symbolic_pinn.solver.result import SolveOptions

pytestmark = pytest.mark.filterwarnings("ignore::symbolic_pinn.errors.ConvergenceWarning")

BOX = "x in [0, 1]\nt in [0, 1]\n"
T = np.linspace(0, 2, 41)


def true_error(solution, exact):
    model = solution.model
    points = np.random.default_rng(0).uniform(model.low, model.high, (2000, len(model.low))).T
    values, truth = solution.evaluate("u", **dict(zip(solution.coordinates, points, strict=True))), exact(*points)
    return np.sqrt(np.mean((values - truth) ** 2)) / truth.std()


def assert_same_after_saving(solution, path):
    solution.save(path / "saved.safetensors")
    points = np.linspace(solution.model.low, solution.model.high, 23)
    columns = dict(zip(solution.coordinates, points.T, strict=True))
    loaded = spn.load(path / "saved.safetensors")
    np.testing.assert_array_equal(loaded.evaluate("u", **columns), solution.evaluate("u", **columns))
    values = loaded.module()(torch.tensor(points))[:, 0].detach()
    np.testing.assert_allclose(values, solution.evaluate("u", **columns), atol=1e-8)


@pytest.mark.parametrize(
    ("text", "exact", "tol"),
    [
        (
            BOX + "u_t = 0.2*u_xx\nu = cos(2*x) at t = 0\nu = cos(2*x)*exp(-0.8*t) on boundary",
            "cos(2*x)*exp(-0.8*t)",
            1e-8,
        ),
        (
            "x in [0, 3] periodic\nt in [0, 1]\nu_t + 7*u_x = 0\nu = sin(2*pi*x/3) at t = 0",
            "sin(2*pi*(x - 7*t)/3)",
            1e-5,
        ),
        ("x in [0, 2]\nt in [0, 1]\nfield u\nu_t + u*u_x = 0\nu = x at t = 0\nu = 0 at x = 0", "x/(1 + t)", 1e-5),
        ("x in [0, 1]\nparameter t in [1, 3]\nu_xx = t^2*u\nu = exp(t*x) on boundary", "exp(t*x)", 1e-5),
    ],
)
def test_smooth_problems_meet_the_tolerance(text, exact, tol, tmp_path):
    solution = spn.compile(text).solve(method="network", tol=tol)
    assert solution.converged and solution.method == "network"
    assert (
        true_error(solution, lambda x, t: eval(exact, {"sin": sin, "cos": cos, "exp": exp, "pi": pi, "x": x, "t": t}))
        < tol
    )
    assert_same_after_saving(solution, tmp_path)


def test_a_start_that_clashes_with_the_boundary(tmp_path):
    text = "x in [0, 0.5]\nt in [0, 20]\nu_t = 1e-4*u_xx\nu = 400 at t = 0\nu = 300 at x = 0\nu_x = 0 at x = 0.5"
    solution = spn.compile(text).solve(network=[8, 8], tol=1e-2)
    assert solution.converged and true_error(solution, lambda x, t: 300 + 100 * erf(x / np.sqrt(4e-4 * t))) < 1e-2
    assert_same_after_saving(solution, tmp_path)


def test_a_short_pulse_is_met_by_windows_in_time(tmp_path):
    text = "t in [0, 10]\nu' = -u + (1000 if 3.7 < t < 3.701 else 0)\nu(0) = 0"
    solution = spn.compile(text).solve(method="network")
    assert solution.converged and isinstance(solution.module(), WindowedNetwork)
    assert true_error(solution, lambda t: (t > 3.701) * 1000 * (exp(3.701 - t) - exp(3.7 - t))) < 1e-4
    assert_same_after_saving(solution, tmp_path)


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("t in [0, 2]\nu' = 100*(t - 1)*u\nu(0) = 1", lambda t: exp(50 * t * (t - 2))),  # regrows from 2e-22
        (
            "t in [0, 6]\nu'' = -u - (1e6*(u - 0.995) if u > 0.995 else 0)\nu(0) = 0\nu'(0) = 1",  # a stop
            lambda t: sin(t + (t > np.arcsin(0.995)) * (pi - 2 * np.arcsin(0.995) - pi / 1000)),
        ),
        ("t in [0, 30]\nu' = u*(1 - u)\nu(0) = 1e-9", lambda t: 1 / (1 + 1e9 * exp(-t))),
        (
            "x in [0, 1]\n-u_xx = 1e4*exp(-((x - 0.37)/1e-4)^2)/sqrt(pi)\nu = 0 on boundary",
            lambda x: np.minimum(0.63 * x, 0.37 * (1 - x)),
        ),
    ],
)
def test_what_is_called_converged_is_right(text, exact):
    solution = spn.compile(text).solve(method="network", tol=1e-2, max_time=2)
    assert not solution.converged or true_error(solution, exact) < 3e-2


@pytest.mark.parametrize(
    ("conditions", "faces"),
    [
        ("u = sin(pi*x) at t = 0\nu = 0 on boundary", 3),
        ("u = x at t = 0\nu = sin(t) at x = 0\nu_x = 1 at x = 1", 2),
        ("u = 1 at t = 0\nu = 0 on boundary", 0),  # they clash
        ("u = min(x, 1 - x) at t = 0\nu = 0 on boundary", 2),  # a kink would stay for ever
    ],
)
def test_conditions_are_built_in_only_where_that_is_safe(conditions, faces):
    problem = spn.compile(BOX + "u_t = u_xx\n" + conditions)
    with torch.no_grad():
        net = deep.DeepTraining(TrainingProblem(problem.form, SolveOptions())).iterate.net
    assert isinstance(net, AnsatzNetwork) and len(net.ansatz.faces) == faces
    if faces == 3:
        terms = problem.loss_terms(net)
        assert terms["boundary"] + terms["initial"] < 1e-28 < terms["pde"]


@pytest.mark.parametrize(
    ("capacity", "converges"),
    [
        ("1e5 if 0.5 < u < 0.50001 else 0", False),
        ("1e5*exp(-((u - 0.5)/1e-5)^2)", False),
        ("1e5 if 7 < u < 7.01 else 0", True),
    ],
)
def test_a_narrow_band_of_a_field_s_values_is_not_passed_over(capacity, converges):
    solution = spn.compile(f"t in [0, 1]\nc = 1 + ({capacity})\nc*u' = 1\nu(0) = 0").solve(method="network")
    assert solution.converged == converges


@pytest.mark.parametrize("sign", [1, -1])
def test_diffusion_run_backwards_is_not_called_converged(sign):
    text = (
        f"x in [0, 1]\nt in [0, 0.1]\nfield u, q\nu_t = q_x\nq = {sign}*u_x\nu = sin(pi*x) at t = 0\nu = 0 on boundary"
    )
    solution = spn.compile(text).solve(method="network", tol=3e-2)
    assert solution.converged == (sign > 0) and ("backwards" in solution.message) == (sign < 0)


def test_an_event_is_refused():
    ball = spn.compile("t in [0, 2]\nh'' = -9.81\nh(0) = 1\nh'(0) = 0\nwhen h < 0: h' = -0.8*h'")
    with pytest.raises(spn.Error, match="event"):
        ball.solve(method="network")


def test_singular_corners_are_found():
    square = "x in [0, 1]\ny in [0, 1]\nlaplace(u) = 0\nu = 1 at y = 1\nu = 0 elsewhere"
    notch = "(x, y) in box((-1, -1), (1, 1)) - box((0, 0), (1, 1))\nlaplace(u) = 1\nu = 0 on boundary"
    for text, corners in ((square, [[0, 1], [1, 1]]), (notch, [[0, 0]])):
        np.testing.assert_allclose(
            sorted(singularities.singular_corners(spn.compile(text).form).tolist()), corners, atol=1e-9
        )


def test_only_problems_without_memory_are_marched():
    lines = ["u' = -u\nu(0) = 1", "u'' = -u\nu(0) = 1\nu(1) = 0", "u' = -integral(u(s) for s in [0, t])\nu(0) = 1"]
    assert [can_march(spn.compile(f"t in [0, 1]\n{line}").form) for line in lines] == [True, False, False]


def test_a_network_with_more_weights_than_rows_is_trained_by_gauss_newton():
    solution = spn.compile("t in [0, 2]\nu' = -u\nu(0) = 1").solve(network=[120, 120], points=100, steps=25, tol=1e-3)
    assert solution.converged and true_error(solution, lambda t: exp(-t)) < 1e-3


def noisy(values, noise):
    return {"t": T, "u": values + noise * np.random.default_rng(1).normal(size=len(T))}


def test_a_profile_is_the_spectral_solver_s():
    problem = spn.compile("t in [0, 2]\nunknown k > 0\nu' = -k*u\nu(0) = 1", data=noisy(exp(-3 * T), 0.2))
    found = problem.solve(method="network", tol=1e-3).profile("k")
    assert found == pytest.approx(problem.solve().profile("k"), rel=0.01)


def test_a_trained_function_has_a_band_that_covers_it():
    torch.manual_seed(0)
    rate = nn.Sequential(nn.Linear(1, 3), nn.Tanh(), nn.Linear(3, 1))
    problem = spn.compile("t in [0, 2]\nu' = -f(u)\nu(0) = 1", functions={"f": rate}, data=noisy(1 / (1 + T), 0.003))
    solution = problem.solve(network=[8], tol=1e-3, steps=60)
    stderr, u = solution.stderr("f(u)", t=T), solution.evaluate("u", t=T)
    assert (np.abs(solution.evaluate("f(u)", t=T) - u**2) < 4 * stderr).all() and 1e-3 < np.median(stderr) < 0.03
    assert solution.stderr("f(5)") > 5 * np.median(stderr)  # far from any reading


def test_the_band_holds_what_the_readings_leave_open():
    data = noisy(2 * exp(-T), 0.05)
    solution = spn.compile("t in [0, 2]\nu' = -u", data=data).solve(method="network")
    assert solution.stderr("u", t=0) == pytest.approx(
        solution.outcome.fit.noise["u"] / np.linalg.norm(exp(-T)), rel=0.25
    )


def test_a_population_that_decays_and_regrows_is_right_or_not_converged():
    text = "t in [0, 1]\nu' = 40*(-1 if t < 0.4 else 1)*u*(1 - u)\nu(0) = 0.5"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", spn.ConvergenceWarning)
        solution = spn.compile(text).solve(method="network", tol=1e-2, max_time=2)
    assert not solution.converged or true_error(solution, lambda t: 1 / (1 + exp(16 - 40 * abs(t - 0.4)))) < 3e-2


def test_a_faint_ripple_that_outgrows_the_rest_is_not_missed():
    lines = "k = 16*pi\nu_t = 11*(u - 1.4*(u + 2*u_xx/k^2 + u_xxxx/k^4))\nu = sin(2*pi*x) + 2e-5*cos(k*x) at t = 0"
    solution = spn.compile(f"x in [0, 1] periodic\nt in [0, 1]\n{lines}").solve(method="network", tol=0.1, max_time=1.5)
    slow = 11 * (1 - 1.4 * (63 / 64) ** 2)
    actual = true_error(solution, lambda x, t: sin(2 * pi * x) * exp(slow * t) + 2e-5 * cos(16 * pi * x) * exp(11 * t))
    assert actual < 3 * solution.error_estimate


def test_a_steep_term_does_not_scale_its_equation_away():
    text = "t in [0, 1]\nu'' + 200*sinh(u) = 200*sinh(sin(60*t)) - 3600*sin(60*t)\nu(0) = 0\nu'(0) = 60"
    solution = spn.compile(text).solve(method="network")
    assert solution.converged and true_error(solution, lambda t: sin(60 * t)) < 1e-4


def test_a_loose_tolerance_moves_no_estimate_by_its_standard_error():
    problem = spn.compile("t in [0, 2]\nunknown k > 0\nu' = -k*u^2\nu(0) = 1", data=noisy(1 / (1 + 9 * T), 0.003))
    loose, exact = problem.solve(method="network", tol=0.1), problem.solve().unknowns["k"]
    assert loose.converged and abs(loose.unknowns["k"].value - exact.value) < 0.2 * exact.stderr
    assert loose.unknowns["k"].stderr == pytest.approx(exact.stderr, rel=0.05)


def test_a_jacobian_that_is_too_large_to_keep(monkeypatch):
    monkeypatch.setattr(gauss_newton, "MOST_ENTRIES", 100)
    solution = spn.compile("t in [0, 2]\nu' = -u\nu(0) = 1").solve(network=[6], tol=1e-3)
    assert solution.converged and true_error(solution, lambda t: exp(-t)) < 1e-3


@pytest.mark.filterwarnings("ignore::symbolic_pinn.ConvergenceWarning")
def test_windows_do_not_drop_a_population_that_grows_again():
    problem = spn.compile("t in [0, 1]\nu' = 93.35*(-1 if t < 0.2752 else 1)*u*(1 - u)\nu(0) = 0.5")
    solution = problem.solve(method="network", tol=1e-2)
    assert not solution.converged or abs(solution.evaluate("u", t=0.9) - 1) < 0.03
