import copy

import numpy as np
import pytest
import torch
from scipy.optimize import curve_fit
from torch import nn

import symbolic_pinn as spn
from symbolic_pinn.errors import ConvergenceWarning, NonFiniteError, StorageError, UsageError
from symbolic_pinn.solver import network
from symbolic_pinn.solver.result import SolveOptions
from symbolic_pinn.symbolic.expr.atoms import Jet

pytestmark = pytest.mark.filterwarnings("ignore::symbolic_pinn.errors.ConvergenceWarning")

T = np.linspace(0, 2, 41)
DECAY = "t in [0, 2]\ny' = -y\ny(0) = 1"
SMALL = [8, 8]


def error(values, exact):
    return np.sqrt(np.mean((values - exact) ** 2)) / exact.std()


def stack():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = stack()

    def forward(self, t):
        return 1 + t * self.inner(t)


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        (
            "x in [0, 2e-3]\nu_xx = 1e6*(u - 300)\nu(0) = 301\nu_x = -1000*exp(-2) at x = 2e-3",
            lambda x: 300 + np.exp(-1e3 * x),
        ),
        (
            "x in [0, 1]\nk = 1 if x < 0.5 else 1000\n(k*u_x)_x = 0\nu(0) = 0\nk*u_x = 1 at x = 1",
            lambda x: np.minimum(x, 0.5 + (x - 0.5) / 1000),
        ),
        ("x in [0, 1]\n-u_xx = delta(x - 0.25)\nu = 0 on boundary", lambda x: np.minimum(0.75 * x, 0.25 * (1 - x))),
        ("x in [0, 1]\nu_xx = -1\nu_x(0) = 0\nmean(u) = 0", lambda x: 1 / 6 - x**2 / 2),
        ("x in [0, 1] periodic\nu - u_xx = (1 + 4*pi^2)*sin(2*pi*x)", lambda x: np.sin(2 * np.pi * x)),
        (
            "x in [0, 1]\nu_xx + exp(u) = 0\nu = 0 on boundary\nguess u = 4*sin(pi*x)",
            lambda x: -2 * np.log(np.cosh((x - 0.5) * 5.469351386061053) / np.cosh(2.7346756930305265)),
        ),
    ],
)
def test_the_tolerance_is_met_and_the_estimate_is_near_the_error(text, exact):
    problem = spn.compile(text)
    solution, x = problem.solve(network=SMALL), np.linspace(0, problem.model.high[0], 201)
    actual = error(solution.evaluate("u", x=x), exact(x))
    assert solution.converged and actual < 1e-4
    assert actual / 2 < solution.error_estimate < 10 * actual


def test_twelve_dimensions_go_to_the_deep_solver():
    names = [f"x{i}" for i in range(1, 13)]
    lines = [f"{name} in [0, 1]" for name in names] + ["g = " + " + ".join(f"exp({name})" for name in names)]
    solution = spn.compile("\n".join([*lines, "laplace(u) = g", "u = g on boundary"])).solve()
    points = np.random.default_rng(0).random((12, 100))
    assert solution.converged
    assert error(solution.evaluate("u", **dict(zip(names, points, strict=True))), np.exp(points).sum(0)) < 1e-4


@pytest.mark.parametrize(
    "text",
    [
        "x in [0, 1]\nu'' + pi^2*u = 1\nu = 0 on boundary",  # no solution
        "x in [0, 1]\nu'' + pi^2*u = 0\nu(0) = 1\nu(1) = -1",  # a solution for every multiple of sin(pi*x)
        "t in [0, 30]\nu' = u*(1 - u)\nu(0) = 1e-9",  # 0 has a tiny residual
    ],
)
def test_a_small_loss_is_not_taken_for_convergence(text):
    outcome = network.solve(spn.compile(text).form, SolveOptions(network=SMALL, steps=40, tol=1e-3))
    assert not outcome.converged and outcome.error_estimate > 1e-2


@pytest.mark.parametrize("network", [stack, Own])
def test_a_user_s_module_is_copied_and_trained(network):
    net = network()
    before = copy.deepcopy(net.state_dict())
    solution = spn.compile(DECAY).solve(network=net, tol=1e-3)
    trained = solution.module()
    assert solution.converged and type(trained) is type(net)
    assert error(trained(torch.tensor(T[:, None]))[:, 0].detach().numpy(), np.exp(-T)) < 1e-3
    torch.testing.assert_close(net.state_dict(), before)


@pytest.mark.parametrize(("optimizer", "steps", "reached"), [("adam", 400, 0.1), ("lbfgs", 100, 3e-3)])
def test_torch_s_optimizers_report_honestly(optimizer, steps, reached):
    with pytest.warns(ConvergenceWarning, match="gauss-newton"):
        solution = spn.compile(DECAY).solve(
            network=(SMALL, "sin"), optimizer=optimizer, steps=steps, points=64, tol=1e-7
        )
    actual = error(solution.evaluate("y", t=T), np.exp(-T))
    assert actual < reached and actual / 2 < solution.error_estimate < 4 * actual


def noisy_decay():
    return {"t": T, "y": 2 * np.exp(-0.7 * T) + 0.05 * np.random.default_rng(1).normal(size=len(T))}


def test_estimates_standard_errors_and_bands_are_the_classical_ones(tmp_path):
    data = noisy_decay()
    best, covariance = curve_fit(lambda t, a, k: a * np.exp(-k * t), T, data["y"])
    solution = spn.compile("t in [0, 2]\nunknown a, k\ny' = -k*y\ny(0) = a", data=data).solve(network=SMALL)
    stderrs, estimates = np.sqrt(np.diag(covariance)), [solution.unknowns[name] for name in "ak"]
    assert solution.converged
    assert (np.abs([estimate.value for estimate in estimates] - best) < 0.02 * stderrs).all()
    assert [estimate.stderr for estimate in estimates] == pytest.approx(stderrs, rel=0.01)
    solution.save(tmp_path / "decay.safetensors")
    loaded, value = spn.load(tmp_path / "decay.safetensors"), [Jet(0, (0,))]
    assert np.array_equal(loaded.evaluate("y'", t=T), solution.evaluate("y'", t=T))
    slopes = np.exp(-best[1] * T)[:, None] * np.column_stack([np.ones_like(T), -best[0] * T])
    np.testing.assert_allclose(loaded.outcome.fields.sensitivities(T[:, None], value)[:, 0], slopes, atol=2e-3)


def test_an_estimate_ends_on_its_bound():
    problem = spn.compile("t in [0, 2]\nunknown k in [0, 0.5]\ny' = -k*y\ny(0) = 2", data=noisy_decay())
    solution = problem.solve(network=SMALL, tol=1e-3)
    assert solution.converged and solution.unknowns["k"].value == pytest.approx(0.5, abs=1e-3)


def test_unknowns_that_only_count_as_a_ratio_do_not_shrink_away():
    problem = spn.compile("t in [0, 2]\nunknown k, c > 0\nc*y' = -k*y\ny(0) = 2", data=noisy_decay())
    k, c = problem.solve(network=SMALL).unknowns.values()
    assert not k.identifiable and k.value / c.value == pytest.approx(0.7, abs=0.03)


def test_a_module_in_the_equation_is_trained_as_a_copy(tmp_path):
    closure = stack()
    before = copy.deepcopy(closure.state_dict())
    problem = spn.compile(
        "t in [0, 2]\ny' = -f(y)\ny(0) = 1", functions={"f": closure}, data={"t": T, "y": 1 / (1 + T)}
    )
    problem.solve(network=SMALL).save(tmp_path / "closure.safetensors")
    loaded = spn.load(tmp_path / "closure.safetensors", functions={"f": closure})
    np.testing.assert_allclose(loaded.evaluate("f(y)", t=T), 1 / (1 + T) ** 2, atol=5e-3)
    torch.testing.assert_close(closure.state_dict(), before)


def test_the_same_seed_gives_the_same_answer_and_no_global_state_changes():
    state, problem = torch.get_rng_state(), spn.compile(DECAY)
    first, second, other = (problem.solve(network=SMALL, steps=5, seed=s).evaluate("y", t=T) for s in (3, 3, 4))
    assert np.array_equal(first, second) and not np.array_equal(first, other)
    assert torch.get_rng_state().equal(state) and torch.is_grad_enabled()


def test_a_solve_stops_in_time_and_goes_on_from_where_it_was():
    model, kept = spn.compile(DECAY).form, []
    late = network.solve(model, SolveOptions(max_time=1e-9, keep=kept.append))
    assert not late.converged and "max_time" in late.message and kept
    rough = network.solve(model, SolveOptions(network=SMALL, steps=15, tol=1e-9))
    assert network.solve(model, SolveOptions(steps=3, tol=1e-9, start=rough)).error_estimate < rough.error_estimate


def test_ctrl_c_keeps_the_best_so_far():
    seen = []

    def interrupt(record):
        seen.append(record)
        if len(seen) == 3:
            raise KeyboardInterrupt

    solution = spn.compile(DECAY).solve(network=SMALL, tol=1e-12, progress=interrupt)
    assert not solution.converged and error(solution.evaluate("y", t=T), np.exp(-T)) < 0.1


@pytest.mark.parametrize(
    ("settings", "raised"),
    [
        ({"network": "large"}, UsageError),
        ({"network": [8, 0]}, UsageError),
        ({"network": {"hidden": [8], "activation": "relu"}}, UsageError),
        ({"network": nn.Linear(2, 1)}, UsageError),
        ({"network": nn.Tanh()}, UsageError),
        ({"weights": {"bc": 1}}, UsageError),
        ({"device": "cuda:99"}, UsageError),
        ({"device": "abacus"}, UsageError),
        ({"distributed": "yes"}, UsageError),
    ],
)
def test_wrong_settings_are_refused(settings, raised):
    with pytest.raises(raised):
        spn.compile(DECAY).solve(**settings)


def test_an_undefined_equation_is_explained():
    with pytest.raises(NonFiniteError, match=r"sqrt\(.*\) is undefined at t = "):
        network.solve(spn.compile("t in [0, 1]\ny' = sqrt(-1 - y^2)\ny(0) = 1").form, SolveOptions(network=SMALL))


def test_code_is_never_saved(tmp_path):
    with pytest.raises(StorageError, match="state_dict"):
        spn.compile(DECAY).solve(network=Own(), steps=1).save(tmp_path / "own.safetensors")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_solve_runs_on_a_gpu():
    solution = spn.compile("t in [0, 2]\ny' = -k*y\ny(0) = 2", data=noisy_decay()).solve(device="cuda")
    assert solution.converged and solution.unknowns["k"].value == pytest.approx(0.7, abs=0.03)
