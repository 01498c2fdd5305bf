import copy
import math
import pickle

import numpy as np
import pytest
import sympy
import torch

import symbolic_pinn as spn


def test_a_bare_equation_shows_what_was_understood():
    pde = spn.compile("u_t = kappa*laplace(u)", coordinates="x y t")
    assert (pde.coordinates, pde.fields, list(pde.unknowns)) == (("x", "y", "t"), ("u",), ["kappa"])
    assert pde.unknowns["kappa"].value == 1
    (equation,) = pde.equations
    assert equation.rhs == 0 and len(equation.lhs.atoms(sympy.Derivative)) == 3
    assert "kappa" in str(pde) and r"\kappa" in pde.latex() and pde._repr_latex_().startswith("$$")


def test_compiling_lowers_nothing():
    assert spn.compile("x in [0, 1]\nu_xx = k")._backend is None


@pytest.mark.parametrize(
    ("line", "start", "low", "high"),
    [
        ("type ~ 2e-14", 2e-14, None, None),
        ("type ~ 0.5 in [0, 10]", 0.5, 0, 10),
        ("type > 0", 1, 0, 1e99),
        ("type < -2", -4, -1e99, -2),
    ],
)
def test_unknowns_start_at_their_guess_and_stay_within_bounds(line, start, low, high):
    problem = spn.compile(f"unknown {line}\ny' = type*y")
    unknown, (raw,) = problem.unknowns["type"], problem.parameters()
    assert unknown.value == pytest.approx(start, rel=1e-12) and unknown.tensor.requires_grad
    for value in (-9.0, 9.0) if low is not None else ():
        raw.data.fill_(value)
        assert low < unknown.value < high


def test_an_unknown_function_is_trained_and_saved_with_the_problem():
    text = "x in [0, 1]\nunknown k(x) > 0\n(k(x)*u_x)_x = 1"
    problem, x = spn.compile(text), torch.linspace(0, 1, 9)
    assert problem.unknowns["k"](x).tolist() == pytest.approx([1] * 9)
    optimizer = torch.optim.Adam(problem.parameters(), 0.02)
    for _ in range(150):
        optimizer.zero_grad()
        problem.residual(lambda x: x, x).square().mean().backward()
        optimizer.step()
    other = spn.compile(text)
    other.load_state_dict(copy.deepcopy(problem).state_dict())
    k = other.unknowns["k"]
    assert (k(1.0) - k(0.0)).item() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda problem: pickle.loads(pickle.dumps(problem))])
def test_a_copy_of_a_used_problem_has_its_own_unknowns(clone):
    problem = spn.compile("x in [0, 1]\nunknown a ~ 0.25\n-u_xx = delta(x - a)\nu = 0 on boundary").double()

    def tent(x):
        return torch.minimum(x, 1 - x) / 2

    before, other = problem.loss(tent).item(), clone(problem)
    other.unknowns["a"].raw.data.fill_(2.0)
    assert other.loss(tent) < 1e-25 < before == problem.loss(tent).item()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Converting a tensor")
@pytest.mark.parametrize("drag", [np.square, lambda v: math.pow(v, 2), lambda v: np.interp(v, [0, 9], [0, 9])])
def test_a_function_that_is_not_torch_is_named(drag):
    with pytest.raises(spn.Error, match=r"(?s)drag.*torch operations"):
        spn.compile("t in [0, 1]\nv' = 1 - drag(v)\nv(0) = 0", functions={"drag": drag}).solve()
