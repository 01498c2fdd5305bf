"""Of several solutions the physical one is found, and an unlikely one gets a note."""

import numpy as np
import pytest

from symbolic_pinn import compiler, solution

COLUMN = "x in [0, 1]; u'' + 20*sin(u) = 0; u = 0 on boundary"
WELL = "x in [-10, 10]; unknown E ~ {}; -u'' - 2*exp(-x^2)*u = E*u; u = 0 on boundary; integral(u^2) = 1; guess u = {}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (COLUMN, "trivial, constant solution u = 0"),
        (WELL.format(1.0, "0.3*sin(3*pi*x/10)"), "unbound"),
        (f"{COLUMN}; guess u = 2*sin(pi*x)", ""),
        (WELL.format(-1, "exp(-x^2/2)"), ""),
        ("x in [0, 1]; u'' = u; u = 0 on boundary", ""),
        ("t in [0, 1]; y' = y*(1 - y); y(0) = 0", ""),
    ],
)
def test_a_trivial_or_unbound_solution_is_noted(solve, text, words):
    solved = solve(text)
    assert solved.converged and [words in note for note in solved.notes] == [True] * bool(words)


@pytest.mark.parametrize(
    "text",
    [
        "x in [0, 0.01]; 200*T'' = 0; -200*T' = 1361 - 5.67e-8*T^4 at x = 0; -200*T' = 5.67e-8*T^4 at x = 0.01",
        "x in [0, 1]; 0.2*T'' + 1361*(1 + 0.0001*x) = 2*5.67e-8*T^4; T' = 0 on boundary",
    ],
)
def test_radiation_alone_gives_a_positive_temperature(text):
    result = solution.solve(compiler.compile_model(text))
    assert result.converged
    assert np.isclose(result.evaluate("T", x=0.0), (1361 / 2 / 5.67e-8) ** 0.25, rtol=1e-3)


@pytest.mark.parametrize(
    ("rate", "integral"),
    [("c/(0.001 + c)", 1 - 0.001 * np.log(1001)), ("c^2/(0.0001 + c^2)", 1 - 0.01 * np.arctan(100))],
)
def test_saturating_uptake_leaves_no_negative_concentration(rate, integral):
    result = solution.solve(compiler.compile_model(f"x in [0, 1]; c'' = 20*{rate}; c(0) = 1; c'(1) = 0"))
    assert result.converged
    assert np.isclose(result.evaluate("c'", x=0.0), -np.sqrt(40 * integral), rtol=1e-3)  # the first integral


def test_saturating_uptake_is_fitted_to_a_profile():
    text, x = "x in [0, 1]; c'' = V*c/(0.02 + c); c(0) = 1; c'(1) = 0", np.linspace(0.02, 0.98, 25)
    exact = solution.solve(compiler.compile_model(f"V = 20; {text}")).evaluate("c", x=x)
    readings = {"x": x, "c": np.random.default_rng(0).normal(exact, 0.003)}
    fitted = solution.solve(compiler.compile_model(f"unknown V > 0; {text}", data=readings))
    assert fitted.converged and fitted.unknowns["V"].value == pytest.approx(20, rel=0.02)
    assert np.allclose(fitted.predict().evaluate("c", x=x), exact, atol=0.003)
