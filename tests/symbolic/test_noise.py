"""The `+-` and `as` clauses of data lines, priors, and unknowns that bound one another."""

import math

import numpy as np
import pytest

from symbolic_pinn import compiler
from symbolic_pinn.errors import Error
from symbolic_pinn.symbolic import checks
from symbolic_pinn.symbolic.expr.atoms import output, variable
from symbolic_pinn.symbolic.printing import describe

TABLE = {"t": [0.0, 1, 2, 3], "y": [9.0, 5, math.nan, 0], "sd": [1.0, 2, 3, 4], "odd": [1.0, -2, 1, 0.5]}


def compiled(lines):
    text = f"t in [0, 3]; y' = -k*y; y(0) = 9; {lines}".replace("FILE", '"a.csv"')
    return compiler.compile_model(text, data=TABLE)


@pytest.mark.parametrize(
    ("lines", "shown"),
    [
        ("data FILE +- 0.5", "noise stated"),
        ("unknown s > 0; data FILE +- s", "noise s"),
        ('data FILE: y = "y" +- b*y', "noise b*y"),
        ("data FILE as poisson", "noise poisson"),
        ('data FILE +- 2: y = "y" as negative_binomial(phi)', "noise negative_binomial(phi)"),
        ('data FILE: y = "y" as student(4)', "noise student(4), estimated"),
        ('data FILE as student(3): y = "y" +- "sd"', "noise student(3), stated"),
        ("unknown k ~ 1.5 +- 0.5 > 0", "k ~ 1.5 +- 0.5 > 0"),
        ("unknown s > 0; unknown k > s; data FILE +- s", "k > s > 0"),
    ],
)
def test_clauses_are_understood(lines, shown):
    model = compiled(lines)
    checks.check(model)
    assert shown in describe(model)


def test_a_noise_mixes_columns_with_unknowns_and_follows_its_rows():
    (observation,) = compiled('unknown s > 0; data FILE +- s*sqrt("sd")').observations
    noise = observation.take(np.array([2, 0])).noise
    ((column, values),) = noise.columns.items()
    assert observation.outputs[1:] == (variable("s"),) and noise.scale == output(1) * column
    assert values == pytest.approx([2, 1])


def test_an_ordering_passes_bounds_on():
    low, k, high = compiled("unknown a > 2; unknown k > a; unknown b in [k, 7]; data FILE +- a + b").unknowns
    assert {(u.low, u.high) for u in (low, k, high)} == {(2, 7)} and (k.above, high.above) == ("a", "k")


def test_as_remains_a_name():
    assert [u.name for u in compiled('as = 2; data FILE: y = "y"*as +- as').unknowns] == ["k"]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('data FILE: y = "odd" as poisson', "reading 2 of .* is -2"),
        ('data FILE: y = "sd"/2 as poisson', "whole number.*reading 1"),
        ('data FILE: y = "y" +- 1 as poisson', "leave out `\\+-`"),
        ("data FILE as cauchy", "`cauchy` is not a kind of noise"),
        ("data FILE as student", "needs its degrees of freedom"),
        ("data FILE as student(0)", "must be positive"),
        ("data FILE as poisson(2)", "takes no argument"),
        ('data FILE: t = "t" as poisson, y = "y"', "coordinate cannot have noise"),
        ("data FILE +- sd", 'write `"sd"` in quotes'),
        ("unknown k ~ 1 +- 0", "must be positive"),
        ("unknown q(t) ~ 1 +- 1", "cannot have a prior"),
        ("unknown k > k", "its own bound"),
        ("unknown k > s; unknown s > k", "bound one another"),
        ("unknown s; unknown k > 2*s", "one declared unknown"),
        ("unknown s > 3; unknown k in [s, 2]", "no room"),
        ("unknown s ~ 3; unknown k ~ 2 > s", "guesses do not keep s < k"),
    ],
)
def test_mistakes_are_named(lines, words):
    with pytest.raises(Error, match=words):
        compiled(lines)
