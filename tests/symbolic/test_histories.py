"""Delays, fractional derivatives and events, as the compiler reads them."""

import math

import pytest

from symbolic_pinn.compiler import compile_model, quantity
from symbolic_pinn.errors import Error
from symbolic_pinn.ir.build import build
from symbolic_pinn.ir.nonlocal_terms import CaputoIntegral, ShiftedValue
from symbolic_pinn.symbolic import checks, printing

TIME = "t in [0, 10]\n"
ROD = "x in [0, 1]\nt in [0, 1]\nu = 0 on boundary\n"
READINGS = {"t": [1.0, 2.0, 3.0], "y": [1.0, 2.0, 3.0]}


def conditions(text: str) -> list[str]:
    model = compile_model(text)
    checks.check(model)
    return [printing.text(model, term.residual) for term in model.conditions if term.group == "initial"]


def test_a_history_gives_the_initial_values_that_no_line_gives():
    assert conditions(TIME + "y' = -y(t - 1); y = 2 before t = 0") == ["y - 2"]
    assert conditions(TIME + "y' = -y(t - 1); y = 2 before t = 0; y(0) = 3") == ["y - 3"]
    assert conditions(TIME + "y'' = -y(t - 1); y = 3*t before t = 0; y(0) = 1") == ["y - 1", "y' - 3"]
    assert conditions(ROD + "u_t = u_xx(x, t - 0.1); u = x before t = 0") == ["u - x"]


def test_a_delay_that_stays_after_the_start_needs_no_history():
    (term,) = build(compile_model(TIME + "y' = -y(t/2); y(0) = 1")).nonlocal_terms
    assert isinstance(term, ShiftedValue)


@pytest.mark.parametrize(
    "written", ["y(t - 1)", "y'(t - tau)", "y(-y + t)", "diff(y, t, 1/2)", "diff(y^2, t, alpha)", "diff(y, t, 1.3)"]
)
def test_printed_terms_read_back(written):
    model = compile_model(TIME + "unknown tau, alpha\ny' = -y(t - tau) + alpha; y = t before t = 0")
    found = quantity(model, written)
    context = type(model)(**{**vars(model), "integrals": found.integrals})
    assert quantity(model, printing.text(context, found.components[0])).integrals == found.integrals


def test_the_summary_and_the_latex_show_histories_and_events():
    model = compile_model(TIME + "y'' = -y(t - 1); y = 1 before t = 0\nwhen y < 0: y' = -0.8*y', y = 0")
    assert "y = 1  before t = 0" in printing.describe(model)
    assert "when y < 0: y' = -0.8*y', y = 0" in printing.describe(model)
    assert r"y\left(t - 1\right)" in printing.model_latex(model)
    assert "when" in printing.model_latex(model)


def test_a_fractional_order_counts_as_the_whole_number_above_it():
    assert conditions(TIME + "diff(y, t, 1.5) = -y; y(0) = 1; y'(0) = 0") == ["y - 1", "y'"]
    (term,) = build(compile_model(TIME + "diff(y, t, 1.25) = 1; y(0) = 1; y'(0) = 0")).nonlocal_terms
    assert isinstance(term, CaputoIntegral) and term.fraction * 4 == 1


@pytest.mark.parametrize(
    ("lines", "low", "high"),
    [
        ("unknown a; y' = -y(t - a); y = 1 before t = 0", 0, math.inf),
        ("unknown a; diff(y, t, a) = -y; y(0) = 1", 0, 1),
        ("unknown a ~ 1.4; diff(y, t, a) = -y; y(0) = 1; y'(0) = 0", 1, 2),
        ("unknown a > 0; diff(y, t, 2*a) = -y; y(0) = 1", 0, 0.5),
    ],
)
def test_unknown_delays_and_orders_are_bounded(lines, low, high):
    model = compile_model(TIME + lines, data=READINGS)
    checks.check(model)
    assert (model.unknowns[0].low, model.unknowns[0].high) == (low, high)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TIME + "y' = -y(t - 1); y(0) = 1", "no history"),
        (TIME + "y' = -integral(y(s) for s in [t - 1, t]); y(0) = 1", "no history"),
        (TIME + "y' = -y(t + 1); y = 1 before t = 0", "looks ahead"),
        (TIME + "y' = -y(2*t); y(0) = 1", "looks ahead"),
        (TIME + "y' = -integral(y(s) for s in [0, t + 1]); y(0) = 1", "past the end"),
        (TIME + "y' = y(1 - y); y(0) = 1", "a product needs"),
        (TIME + "y' = -y(t - 1); y = 1 before t = 1", "time starts at 0"),
        (TIME + "y' = -y(t - 1); y = y before t = 0", "may depend only"),
        (TIME + "y' = -y(t - 1); y' = 1 before t = 0", "not a field"),
        (TIME + "y' = -y(t - 1); y = 1 before t = 0; y = 2 before t = 0", "already has a history"),
        (TIME + "diff(y, t, 0.5) = -y", "initial condition is missing"),
        (TIME + "diff(y, t, 1.5) = -y; y(0) = 1", "nothing gives y'"),
        (TIME + "diff(y, t, -0.5) = -y; y(0) = 1", "lies between 0"),
        (TIME + "unknown a in [0.5, 1.5]; diff(y, t, a) = -y; y(0) = 1", "between two whole numbers"),
        (TIME + "diff(y, t, 0.5)' = -y; y(0) = 1", "cannot be differentiated in time"),
        (ROD + "u_t = diff(u, x, 1.5); u = 0 at t = 0", "is not time"),
        (ROD + "u_t = u_xx; u = 0 at t = 0\nwhen t > 0.5: u = 1", "time alone"),
        (TIME + "y' = -y; y(0) = 1\nwhen y < 0.5: y' = 1", "an event cannot set it"),
        (TIME + "y' = -y; y(0) = 1\nwhen y'' < 0.5: y = 1", "higher order"),
        (TIME + "y' = y''(t - 1); y = 1 before t = 0", "higher order"),
        (TIME + "y' = -y; y(0) = 1\nwhen y == 0.5: y = 1", "never stays true"),
        (TIME + "y' = -y; y(0) = 1\nwhen y < 0.5", "sets nothing"),
        (TIME + "y' = -y; y(0) = 1\nwhen y < 0.5: 2*y = 1", "not a field"),
        (TIME + "diff(y, t, 0.5) = -y; y(0) = 1\nwhen y < 0.5: y = 1", "holds its rate"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(Error, match=message):
        checks.check(compile_model(text))


def test_the_new_words_are_still_names():
    model = compile_model(TIME + "when = 2; before = 3\nwhen: y' = when*y + before; y(0) = before")
    assert printing.text(model, model.equations[0].residual) == "y' - 2*y - 3"
