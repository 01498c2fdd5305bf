"""A solution that is only one of several, and an unlikely one, gets a note."""

import pytest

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
