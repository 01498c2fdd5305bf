"""The `eigenvalue` line, as the front end reads it."""

import pytest

from symbolic_pinn import compiler
from symbolic_pinn.errors import Error
from symbolic_pinn.symbolic import checks, printing

STRING = "x in [0, 1]; parameter mode in {1, 2, 3}; eigenvalue E(mode); u = 0 on boundary\n"


def read(text):
    model = compiler.compile_model(text)
    checks.check(model)
    return model


def test_fields_get_a_unit_norm_unless_a_condition_sets_their_size():
    assert "normalisation: integral(u^2) = 1" in printing.describe(read(STRING + "-u'' = E*u"))
    assert "E(mode) (eigenvalue)" in printing.describe(read(STRING + "-u'' = E(mode)*u"))
    for size in ("u'(0) = 1", "integral(x*u^2) = 2"):
        assert not read(STRING + f"-u'' = E*u; {size}").spectrum.normalised


@pytest.mark.parametrize(("term", "power"), [("E", 1), ("1e-40*(x - E)", 1), ("(E/340)^2", 2), ("E^4", 4)])
def test_the_power_of_the_eigenvalue_is_found(term, power):
    assert read(STRING + f"-u'' = {term}*u").spectrum.power == power


def test_the_argument_that_no_equation_uses_numbers_the_modes():
    text = "x in [0, 1]; parameter m in {1, 2}; parameter n in {1, 2}; eigenvalue E(m, n); u = 0 on boundary"
    assert read(text + "; m^2*u - u'' = E*u").spectrum.mode == "n"


def test_t_is_an_ordinary_coordinate_where_it_is_the_only_one():
    assert read("t in [0, pi] periodic; eigenvalue a; y'' + (a - 2*cos(2*t))*y = 0").time is None


def test_the_word_is_still_a_name():
    assert read("x in [0, 1]; eigenvalue = 2; u'' = eigenvalue*u; u = 1 on boundary").spectrum is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (STRING + "-u'' = E*u + u^3", "not linear in the fields"),
        (STRING + "-u'' = E*abs(u)", "not linear in the fields"),
        (STRING + "-u'' = E*u + 1e-20", "without a field"),
        (STRING.replace("u = 0", "u = 1") + "-u'' = E*u", "without a field"),
        (STRING + "-u'' = E*u; u'(0) = 1; u'(1) = 1", "two conditions"),
        (STRING + "-u'' = (E + E^2)*u", "not linear in the eigenvalue"),
        (STRING + "-u'' = sin(E)*u", "not linear in the eigenvalue"),
        (STRING + "-u'' = u", "no equation or condition uses"),
        (STRING + "-u'' = E*mode*u", "only numbers the modes"),
        (STRING + "-u'' = E*u; eigenvalue F", "one eigenvalue"),
        (STRING + "t in [0, 1]; u_t = E*u_xx", "no time"),
        (STRING.replace("{1,", "{0,") + "-u'' = E*u", "whole numbers from 1"),
        (STRING.replace("{1,", "{1e6,") + "-u'' = E*u", "too high"),
        ("x in [0, 1]; eigenvalue E(n); -u'' = E*u", "not a parameter"),
        ("x in [0, 1]; eigenvalue E; -u'' = E*u; u(0) = 0", "condition is missing"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(Error, match=cause):
        read(text)
