import mpmath
import numpy as np
import pytest
import torch

import symbolic_pinn as spn
from symbolic_pinn import compiler, solution
from symbolic_pinn.symbolic import printing

AT = [0.3, 1.7, 4.2]
KNOWN = {
    "gamma(x)": mpmath.gamma,
    "gamma(-x)": lambda x: mpmath.gamma(-x),
    "besselj(0, x)": lambda x: mpmath.besselj(0, x),
    "besselj(2.5, 2*x)": lambda x: mpmath.besselj(2.5, 2 * x),
    "bessely(1, x)": lambda x: mpmath.bessely(1, x),
    "besseli(1, x)": lambda x: mpmath.besseli(1, x),
    "besselk(0, x)": lambda x: mpmath.besselk(0, x),
    "mod(x, -0.8)": lambda x: x + 0.8 * mpmath.floor(-x / 0.8),
    "floor(x)": mpmath.floor,
}


@pytest.mark.parametrize("text", KNOWN)
def test_the_loss_and_its_source_have_the_values_and_three_gradients(text):
    problem, names = spn.compile(f"field u\nx in [0, 5]\nu = {text}"), {}
    exec(problem.torch_source(), names)
    expected = [[float(mpmath.diff(KNOWN[text], x, order)) for x in AT] for order in range(4)]
    for residual in (problem.residual, names["residual"]):
        x = torch.tensor(AT, dtype=torch.float64, requires_grad=True)
        value = -residual(lambda points: 0 * points**5, x[:, None])[:, 0]
        for order in range(4):
            np.testing.assert_allclose(value.detach(), expected[order], rtol=1e-7, atol=1e-12)
            (value,) = torch.autograd.grad(value.sum(), x, create_graph=True)


def test_a_bessel_function_has_forward_derivatives_under_vmap():
    from symbolic_pinn.lowering.operations import besselj

    slopes = torch.func.vmap(torch.func.jacfwd(lambda x: besselj(torch.tensor(0), x)))(torch.tensor(AT).double())
    np.testing.assert_allclose(slopes, [-float(mpmath.besselj(1, x)) for x in AT], rtol=1e-6)


@pytest.mark.parametrize("text", KNOWN)
def test_the_printed_text_reads_back(text):
    model = compiler.compile_model(f"x in [0, 5]\nu' = {text}")
    (expr,) = compiler.quantity(model, text).components
    assert compiler.quantity(model, printing.text(model, expr)).components == (expr,)
    assert "bessel" not in printing.latex(model, expr)


def test_constants_are_worked_out():
    model = compiler.compile_model("x in [0, 1]\nu' = 0")
    found = compiler.quantity(model, "(mod(-7, 3), mod(7, -3), mod(0.3, 0.1), floor(-1.5), gamma(5), besselj(0, 0))")
    assert found.components == (2, -2, 0, -2, 24, 1)


def test_bessels_equation_gives_bessels_function():
    text = "x in [1, 9]\nx^2*y'' + x*y' + x^2*y = 0\ny(1) = bessely(0, 1)\ny'(1) = diff(bessely(0, x), x)"
    found = solution.solve(compiler.compile_model(text + "\nexact y = bessely(0, x)"), tol=1e-8)
    assert found.converged and found.errors["y"] < 3e-8


def test_a_short_pulse_that_repeats_is_added_up():
    text = "t in [0, 10]\ny' = (1000 if mod(t - 0.5, 1) < 1e-3 else 0) + floor(t)\ny(0) = 0"
    assert solution.solve(compiler.compile_model(text), tol=1e-8).evaluate("y", t=10) == pytest.approx(55, rel=1e-7)


@pytest.mark.parametrize("k", ["1 + 3*mod(floor(4*x), 2)", "1 if mod(x, 0.5) < 0.25 else 4"])
def test_layers_written_with_them_are_materials(k):
    found = solution.solve(compiler.compile_model(f"x in [0, 1]\nk = {k}\n(k*T_x)_x = 0\nT(0) = 0\nT(1) = 10"))
    np.testing.assert_allclose(found.evaluate("T", x=[0.25, 0.5, 0.75]), [4, 5, 9], atol=1e-6)


@pytest.mark.parametrize(
    ("right", "said"),
    [
        ("diff(floor(t), t)", "differentiates a jump"),
        ("diff(mod(y, 2), t)", "differentiates a jump"),
        ("besselj(n, t)", "order"),
        ("diff(besselj(t, 1), t)", "order"),
        ("mod(t, 0)", "zero"),
        ("gamma(-2)", "pole"),
        ("gamma(1e9)", "too large"),
        ("gamma(1j*t)", "real"),
    ],
)
def test_what_has_no_value_is_refused(right, said):
    with pytest.raises(spn.Error, match=said):
        compiler.compile_model(f"t in [0, 1]\ny' = {right}")


def test_their_names_stay_free():
    model = compiler.compile_model("t in [0, 1]\ngamma(y) = 2\nfloor = 3\ny' = gamma(y)*floor + mod")
    assert printing.text(model, model.equations[0].residual) in ("y' - 6 - mod", "y' - mod - 6")
