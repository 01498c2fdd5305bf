"""The `state_dict`, copies, and the starts of unknowns."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from torch import nn
from torch.testing import assert_close

import symbolic_pinn as spn

FIRST_RELEASE = Path(__file__).with_name("first_release")
BAR = "x in [0, 0.2]; t in [0, 60]\nT_t = D*T_xx\nT = 293 + 60*sin(5*pi*x) at t = 0\nT = 293 on boundary\n"


def values(problem):
    return {name: unknown.value for name, unknown in problem.unknowns.items()}


def test_unknowns_are_saved_by_name_with_their_physical_values():
    first = spn.compile("unknown type ~ 7e-9 > 0\nunknown b ~ -3\nunknown c ~ 2 > b\nu_t = type*u_xx + b + c")
    second = spn.compile("unknown c ~ 40\nunknown b ~ 100 in [-5, 200]\nunknown type ~ 2\nu_t = type*u_xx + b + c")
    torch.save(nn.ModuleDict({"pde": first}).state_dict(), file := io.BytesIO())
    saved, right = torch.load(io.BytesIO(file.getvalue())), {"type": 7e-9, "b": -3, "c": 2}
    assert {key: float(value) for key, value in saved.items()} == pytest.approx(
        {f"pde.unknowns.{k}": v for k, v in right.items()}
    )
    nn.ModuleDict({"pde": second}).load_state_dict(saved)
    assert values(second) == pytest.approx(right, rel=1e-5, abs=0)
    first.load_state_dict(
        {f"unknowns.{name}": torch.tensor(v) for name, v in {"c": 9.0, "b": 8.0, "type": 1.0}.items()}
    )
    assert values(first) == pytest.approx({"type": 1, "b": 8, "c": 9}, rel=1e-5)


def test_a_state_of_another_problem_is_refused_by_name():
    saved = spn.compile("u_t = a*u_xx").state_dict()
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*unknowns\.b.*Unexpected.*unknowns\.a"):
        spn.compile("u_t = b*u_xx").load_state_dict(saved)
    with pytest.raises(spn.UsageError, match="a cannot be 1.0"):
        spn.compile("unknown a > 2\nu_t = a*u_xx").load_state_dict(saved)


def test_modules_and_unknown_functions_keep_their_values_in_another_order_and_range():
    text = "x in [0, 1]\nunknown k(u) > 0\n(k(u)*u_x)_x = f(x) + g(u)\nu(0) = 0\nu(1) = {}"
    first = spn.compile(text.format(3), functions={"f": nn.Linear(1, 1), "g": nn.Linear(1, 1)})
    second = spn.compile(text.format(50), functions={"g": nn.Linear(1, 1), "f": nn.Linear(1, 1)})
    first.unknowns["k"].raw.data = torch.linspace(-1, 1, len(first.unknowns["k"].raw))
    second.load_state_dict(first.state_dict())
    assert_close(*(each.residual(lambda x: 3 * x**2, torch.linspace(0, 1, 9)) for each in (first, second)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["scalars", "functions"])
def test_a_state_of_the_first_release_loads_with_the_values_that_it_meant(name):
    with safe_open(FIRST_RELEASE / f"{name}.safetensors", "pt") as file:
        text, tensors = file.metadata()["text"], {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    problem = spn.compile(text, functions={"r": nn.Linear(1, 1)} if name == "scalars" else None)
    problem.load_state_dict({key.removeprefix("state/"): v for key, v in tensors.items() if key.startswith("state/")})
    s = torch.linspace(0, 1, 9)
    arguments = {"k": [300 + 40 * s], "q": [2 * s[:, None], s]}
    for key, unknown in problem.unknowns.items():
        found = unknown(*arguments[key]) if key in arguments else unknown.tensor
        assert_close(found, tensors[f"value/{key}"], check_dtype=False, rtol=1e-5, atol=1e-5 * (key == "q"))


def test_an_unknown_function_is_the_one_that_the_solvers_fit(uniform):
    problem = spn.compile("x in [0, 2]; y in [1, 4] periodic\nunknown q(x, y) in [1, 5]\nlaplace(u) = q").double()
    curve, points = problem.unknowns["q"], 1 + uniform(20, 2)
    curve.raw.data = uniform(len(curve.raw)) - 0.5
    for expr, orders in (("q", (0, 0)), ("diff(q, x, y)", (1, 1))):
        right = problem.form.vector.function(0, curve.coefficients)(orders, *points.numpy().T)
        assert_close(problem.evaluate(lambda p: p[:, 0], expr, points), torch.from_numpy(right))


def test_an_unknown_starts_at_its_size_and_can_be_set():
    problem = spn.compile(BAR)
    assert 1e-5 < problem.unknowns["D"].value < 1e-3
    assert (
        spn.compile(BAR + "unknown D ~ 1").unknowns["D"].value == spn.compile("u_t = D*u_xx").unknowns["D"].value == 1
    )
    problem.unknowns["D"].value = 3e-5
    assert problem.unknowns["D"].tensor.item() == pytest.approx(3e-5)


def test_a_copy_keeps_the_counts_the_points_and_the_random_numbers():
    problem = spn.compile(BAR)
    net = problem.network(hidden=[4])
    problem.resample(interior=33, boundary=7, generator=4)
    other = copy.deepcopy(problem)
    for _ in range(2):
        assert other.loss(net) == problem.loss(net)
        problem.resample()
        other.resample()
    assert len(other.sample()["equation 1"]) == 33


def test_a_first_use_in_inference_mode_leaves_a_problem_that_trains_and_a_network_that_pickles():
    text = 'x in [0, 1]\nunknown q(x)\nf(x) = table("d.csv", "x", "u")\n'
    text += '((2 if x < 0.5 else 1)*u_x)_x = q + f(x)\ndata "d.csv"'
    problem = spn.compile(text, data={"x": [0.0, 1.0], "u": [1.0, 2.0]}).double()
    net = nn.Sequential(nn.Linear(1, 3), nn.Tanh(), nn.Linear(3, 1)).double()
    with torch.inference_mode():
        first = problem.loss(net).item()
    (loss := problem.loss(net)).backward()
    assert loss.item() == pytest.approx(first) and problem.unknowns["q"].raw.grad.any()
    own, x = problem.network(hidden=[3]), torch.linspace(0, 1, 5).double()[:, None]
    assert pickle.loads(pickle.dumps(own))(x).equal(own(x))
