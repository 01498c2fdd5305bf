import numpy as np
import pytest
import sympy

from symbolic_pinn import compiler
from symbolic_pinn.symbolic.expr.atoms import Call, Jet, variable
from symbolic_pinn.symbolic.expr.calculus import partial_derivative
from symbolic_pinn.symbolic.expr.operations import NAMED, OPERATIONS
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.enclosure import Enclosure
from symbolic_pinn.symbolic.model import Table, UnknownFunction, UserFunction
from symbolic_pinn.symbolic.tables import table_function

X, Y = variable("x"), variable("y")
MODEL = compiler.compile_model("x in [-5, 5]\ny in [-5, 5]\nlaplace(u) = 0")
TEXTS = [f"{name}(x)" for name, operation in NAMED.items() if operation.arity == 1]
TEXTS += [f"{name}(x, y)" for name in ("min", "max", "atan2", "mod")]
TEXTS += [f"bessel{kind}({order}, 3*x)" for kind in "jyik" for order in (0, 1, 0.3, -2, -0.5)]
TEXTS += [f"x^({exponent})" for exponent in (2, 3, -1, -2, -3, 0.5, -1.5, "y")]
TEXTS += [f"1 if x {relation} y else 2*x" for relation in ("<", "<=", ">", ">=", "==", "!=")]
TEXTS += ["x*y*(x - y)", "x if 0 < x < 1 or not y > 2 else (y if x > 3 else sin(y))", "diff(gamma(x), x, 2)"]
TEXTS += ["inside(ellipse((1, 0), (3, 1)) - disk((0, 0), 0.5) + box((2, 2), (4, 3)))"]
TEXTS += ["inside(polygon((-4, -4), (4, -3), (0, 0), (1, 4)))"]


def boxes(count=400):
    rng = np.random.default_rng(0)
    low = rng.uniform(-5, 5, (2, count))
    low[:, ::5] = low[:, ::5].round()
    return low, low + 10 ** rng.uniform(-4, 0.7, (2, count))


def assert_encloses(bounds, values):
    slack = 1e-12 * (1 + np.abs(values))
    assert ((values >= bounds.low - slack) & (values <= bounds.high + slack) | ~np.isfinite(values)).all()


@pytest.mark.parametrize("text", TEXTS)
def test_bounds_hold_every_value_and_shrink_with_the_box(text):
    (expr,), (low, high) = compiler.quantity(MODEL, text).components, boxes()
    unit = np.random.default_rng(1).uniform(-0.2, 1.2, (2, 100, 1)).clip(0, 1)
    x, y = np.minimum(low[:, None] + (high - low)[:, None] * unit, high[:, None])
    with np.errstate(all="ignore"):
        assert_encloses(
            Enclosure([expr])({X: (low[0], high[0]), Y: (low[1], high[1])})[0], Program([expr])({X: x, Y: y})[0]
        )
    if "besseli(-0.5" not in text:
        at = 1.3 if "cosh" in text else 0.3
        least, most = Enclosure([expr])({X: (at, at + 1e-9), Y: (0.7, 0.7 + 1e-9)})[0]
        assert most - least < 1e-5


@pytest.mark.parametrize("kind", ["step", "linear", "cubic"])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_table_is_bounded_tightly(kind, order):
    rng, (low, high) = np.random.default_rng(2), boxes()
    table = Table("f", np.sort(rng.uniform(-4, 4, 37)), rng.normal(size=37), kind)
    bounds = Enclosure([Call.of(0, [X], [order])], [table])({X: (low[0], high[0])})[0]
    x = np.clip(
        np.concatenate([np.linspace(low[0], high[0], 2000), np.tile(table.knots[:, None], 400)]), low[0], high[0]
    )
    values = table_function(table)([order], x)
    assert_encloses(bounds, values)
    if order == 0:
        np.testing.assert_allclose(bounds, [values.min(axis=0), values.max(axis=0)], atol=1e-12)


def test_only_declared_bounds_are_known_of_other_functions():
    functions = [UnknownFunction("k", (X,), low=0.0), UserFunction("g", np.sin)]
    exprs = [Call.of(0, [X]), Call.of(0, [X], [1]), sympy.tanh(Call.of(1, [X])), Y]
    assert Enclosure(exprs, functions)({X: (0, 1)}) == [(0, np.inf), (-np.inf, np.inf), (-1, 1), (-np.inf, np.inf)]


def test_a_switch_or_a_peak_in_a_field_is_seen_over_the_fields_range():
    model = compiler.compile_model("t in [0, 1]\n(1 + (9 if -1 < T < 1 else 0) + exp(-((T - 50)/0.1)^2))*T' = 1")
    enclosure = Enclosure([model.equations[0].residual])
    ranges = {Jet(0, (0,)).symbol: (np.array([-20, -20, 1, 30, 49.9]), np.array([-2, 20, 20, 70, 50.1]))}
    assert np.any(enclosure.switching(ranges), axis=0).tolist() == [False, True, False, False, False]
    assert enclosure.hiding(ranges).tolist() == [False, False, False, True, False]


@pytest.mark.parametrize(
    "kind", [kind for kind, operation in OPERATIONS.items() if operation.slopes and kind != "Detached"]
)
def test_each_slope_agrees_with_a_difference(kind):
    operation = OPERATIONS[kind]
    expr = operation.node(*[sympy.S(2), X][-(operation.arity or 2) :], evaluate=False)
    at = np.array([1.3, 2.6]) if kind == "acosh" else np.array([0.3, 0.6])
    ahead, behind = (Program([expr])({X: at + step})[0] for step in (1e-6, -1e-6))
    slope = Program([partial_derivative(expr, X)])({X: at})[0]
    np.testing.assert_allclose(slope, (ahead - behind) / 2e-6, rtol=1e-6, atol=1e-8)
