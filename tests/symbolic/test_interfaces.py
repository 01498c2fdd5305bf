import numpy as np
import pytest
import sympy

from symbolic_pinn.compiler import compile_model, quantity
from symbolic_pinn.errors import CompileError
from symbolic_pinn.symbolic.expr.atoms import REGION, normal, variable
from symbolic_pinn.symbolic.expr.program import Program

LINE = "x in [0, 1]; k = 2 if x < 0.5 else 7\n"
PLANE = "x in [0, 1]; y in [0, 1]\n"
DISK = PLANE + "k = 2 if inside(disk((0.5, 0.5), 0.25)) else 7\n"


def read(model, text):
    """With n0 and n1 for the normal's components."""
    marked = quantity(model, text.replace("n0", "sin(17*x)").replace("n1", "sin(19*x)")).components
    return [part.subs({sympy.sin((17 + 2 * i) * variable("x")): normal(i) for i in (0, 1)}) for part in marked]


def assert_same_up_to_scale(found, expected):
    assert len(found) == len(expected)
    program = Program([*found, *expected])
    rng = np.random.default_rng(0)
    values = program(
        {symbol: np.arange(4) % 2 if symbol == REGION else rng.uniform(1, 2, 4) for symbol in program.inputs}
    )
    ratios = np.array(values[: len(found)]) / np.array(values[len(found) :])
    assert ratios / ratios[:, :1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "continuous"),
    [
        (LINE + "(k*u_x)_x = 1", "u; k*u_x"),
        (LINE + "k*u_xx = 1", "u; u_x"),
        (LINE + "t in [0, 1]; k*u_t = u_xx", "u; u_x"),
        (LINE + "t in [0, 1]; k^2*u_tt + k*u_x = div(k*(1 + u^2)*grad(u))", "u; k*(1 + u^2)*u_x"),
        (LINE + "t in [0, 1]; c_t + (k*c)_x = c_xx", "c; k*c - c_x"),
        (LINE + "t in [0, 1]; c_t + (k*c)_x = 0", "k*c"),
        (LINE + "(k*w'')'' = 1", "w; w'; k*w''; (k*w'')'"),
        (LINE + "(k*w'')'' + 3*w'' = 1", "w; w'; k*w''; (k*w'')'"),
        (LINE + "field u, q; q = -k*u_x; q_x = 1", "u; q"),
        (LINE + "complex field h; (k*h')' + h = 0", "re(h); im(h); re(k*h'); im(k*h')"),
        ("x in [0, 1]; k = 2 + heaviside(x - 0.5); (k*u_x)_x = 1", "u; k*u_x"),
        ("x in [0, 1]; k = 2 + sign(0.5 - x); (k*u_x)_x = 1", "u; k*u_x"),
        ("r in [0, 1]; spherical r; k = 2 if r < 0.5 else 7; div(k*grad(u)) = 1", "u; k*u_r"),
        (DISK + "div(k*grad(T)) = 0", "T; k*(T_x*n0 + T_y*n1)"),
        (DISK + "laplace(T) = k", "T; T_x*n0 + T_y*n1"),
        (DISK + "laplace(k*laplace(w)) = 1", "w; w_x*n0 + w_y*n1; k*laplace(w); dot((n0, n1), grad(k*laplace(w)))"),
        (DISK + "U = (u, v); S = k*sym(grad(U)) + div(U)*identity; div(S) = 0", "U; dot((n0, n1), S)"),
        (
            DISK + "field u, v, p; U = (u, v); dot(U, grad(U)) + grad(p) = div(2*k*sym(grad(U))); div(U) = 0",
            "U; dot((n0, n1), 2*k*sym(grad(U)) - p*identity)",
        ),
    ],
)
def test_what_is_continuous_between_materials(text, continuous):
    model = compile_model(text)
    assert len(model.regions) == 2
    assert_same_up_to_scale(model.continuous, [part for one in continuous.split(";") for part in read(model, one)])


def test_the_flux_around_a_pole_has_its_scale_factor():
    model = compile_model(
        "r in [1, 2]; theta in [0, 2]; cylindrical r, theta; k = 2 if theta < 1 else 7; div(k*grad(u)) = 0"
    )
    flux = model.continuous[1].subs({normal(0): 0, normal(1): 1})
    assert_same_up_to_scale([flux], quantity(model, "k*u_theta/r^2").components)


@pytest.mark.parametrize(
    ("coefficient", "areas"),
    [
        ("1 if y < 0.25 else 2 if y < 0.75 else 3", [0.25, 0.25, 0.5]),
        ("1 if 0.5 < x < 0.500001 else 2", [1e-6, 1 - 1e-6]),
        ("1 if x < 0.5 else 2 if x < 0.500001 else 3", [1e-6, 0.5 - 1e-6, 0.5]),
        ("(1 if x < 0.5 else 2)*(1 if x >= 0.5 else 3)", [0.5, 0.5]),
        ("1 if x < 0.5 or y < 0.5 else 2", [0.25, 0.75]),
        ("1 if x + y < 0.5 else 2", [0.125, 0.875]),
        ("1 if abs(x - 0.5) < 0.1 else 2", [0.2, 0.8]),
        ("1 if max(abs(x - 0.5), abs(y - 0.5)) > 0.25 else 2", [0.25, 0.75]),
        ("1 if sin(3*pi*x) > 0 else 2", [1 / 3, 2 / 3]),
        ("1 if x^2 + y^2 < 0.25 else 2", [np.pi / 16, 1 - np.pi / 16]),
        ("1 if norm((x - 0.5, y - 0.5)) > 0.001 else 2", [np.pi * 1e-6, 1 - np.pi * 1e-6]),
        ("1 if x^2 + 4*y^2 > 1 else 2", [np.pi / 8, 1 - np.pi / 8]),
        ("1 if y < x^3 else 2", [0.25, 0.75]),
        ("1 + inside(polygon((0, 0), (0.5, 0), (0, 0.5)))", [0.125, 0.875]),
    ],
)
def test_regions_partition_the_domain_and_each_has_its_own_coefficient(coefficient, areas):
    model = compile_model(f"{PLANE}k = {coefficient}; div(k*grad(u)) = 0")
    rules = [region.rule((0, 0), (1, 1), 12) for region in model.regions]
    assert sorted(rule.weights.sum() for rule in rules) == pytest.approx(areas, rel=1e-6)
    (by_region,) = quantity(model, "k").components
    plain = Program(quantity(compile_model(f"{PLANE}k = {coefficient}; laplace(u) = 0"), "k").components)
    for index, rule in enumerate(rules):
        assert (
            plain(dict(zip(map(variable, "xy"), rule.points.T, strict=True)))[0] == float(by_region.subs(REGION, index))
        ).all()


def test_conditions_tell_materials_apart_by_region_too():
    (term,) = compile_model(LINE + "(k*u_x)_x = 0; k*dn(u) = 1 at x = 1").conditions
    assert REGION in term.residual.free_symbols and variable("x") not in term.residual.free_symbols


@pytest.mark.parametrize(
    "text",
    [
        LINE + "u_xx = k",
        "x in [0, 1]; ((1 if x < 2 else 5)*u_x)_x = 0",
        "x in [0, 1]; t in [0, 1]; u_t = ((1 if t < 0.5 else 2)*u_x)_x",
        "x in [0, 1]; t in [0, 1]; u_t = u_xx + (1 if x < t else 0)",
        "t in [0, 1]; y'' = -sign(y')",
        "x in [0, 1]; (abs(u')*u')' = 1",
    ],
)
def test_jumps_that_need_no_interface(text):
    model = compile_model(text)
    assert (model.regions, model.continuous) == ((), ())


@pytest.mark.parametrize(
    ("text", "continuous", "axis", "position", "jumps"),
    [
        ("x in [0, 1]; 4*w'''' = P*delta(x - a)", "w; w'; w''; w'''", 0, "a", "0; 0; 0; P/4"),
        ("x in [0, 1]; -u'' = x*delta(1 - 4*x)", "u; u'", 0, "1/4", "0; -1/16"),
        ("x in [0, 1]; ((1 + x)*u')' = u*delta(x - 0.5)", "u; u'", 0, "1/2", "0; 2*u/3"),
        (LINE + "(k*u')' + 3*delta(x - 0.25) = 0", "u; k*u'", 0, "1/4", "0; -3"),
        (LINE + "(k*u')' + 3*delta(x - 0.5) = 0", "u; k*u'", 0, "1/2", "0; -3"),
        (LINE + "k*u'' = delta(x - 0.75)", "u; u'", 0, "3/4", "0; 1/7"),
        (PLANE + "laplace(u) = x*delta(y - 0.5)", "u; u_x*n0 + u_y*n1", 1, "1/2", "0; x"),
        ("t in [0, 2]; 2*y'' + y' + y = delta(t - 1)", "y; y'", 0, "1", "0; 1/2"),
        ("x in [0, 1]; t in [0, 2]; u_t = u_xx + sin(x)*delta(t - 1)", "u", 1, "1", "sin(x)"),
    ],
)
def test_a_load_is_a_jump_of_the_flux(text, continuous, axis, position, jumps):
    model = compile_model(text)
    (load,) = model.loads
    assert [sympy.expand(one) for one in model.continuous] == [read(model, one)[0] for one in continuous.split(";")]
    assert (load.axis, [load.position]) == (axis, read(model, position))
    assert list(load.jumps) == [read(model, one)[0] for one in jumps.split(";")]


def test_loads_in_time_and_in_space_keep_to_their_own_quantities():
    model = compile_model("x in [0, 1]; t in [0, 2]; u_t = u_xx + delta(x - 0.5) + 3*delta(t - 1)")
    for load, expected in zip(sorted(model.loads, key=lambda load: load.axis), ["u: 0; u_x: -1", "u: 3"], strict=True):
        across = [one.subs({normal(axis): int(axis == load.axis) for axis in (0, 1)}) for one in model.continuous]
        rows = [row for row in zip(across, load.jumps, strict=True) if row != (0, 0)]
        assert rows == [tuple(read(model, side)[0] for side in row.split(":")) for row in expected.split(";")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x in [0, 1]; ((1 if u < 0 else 2)*u')' = 1", "differentiates a jump"),
        ("x in [0, 1]; ((1 if x^2 < a else 2)*u')' = 1", "differentiates a jump"),
        ("x in [0, 1]; t in [0, 1]; u_t = ((1 if x < t else 2)*u_x)_x", "moves"),
        ("x in [0, 1]; t in [0, 1]; u_t = (1 if x < t else 2)*u_xx", "moves"),
        ("t in [0, 1]; field y; ((1 if t < 0.5 else 2)*y)' = 1", "differentiates a jump"),
        (LINE + "k*u'' + k'*u' = 0", "divergence form"),
        (LINE + "u'' = k''", "twice"),
        (LINE + "field u; u = k'", "nothing balances"),
        (LINE + "t in [0, 1]; u_tt = u_xx; u_t = k_x at t = 0", "differentiates a jump"),
        (LINE + "u'' = integral(k')", "derivative of a jump"),
        (DISK + "field u, v, p; U = (u, v); k*laplace(U) = grad(p); div(U) = 0", "divergence form"),
        (DISK + "div(div(k*grad(grad(w)))) = 1", "second-order"),
        ("k = 1 if x < 0.5 else 2; (k*u_x)_x = 0", "needs a domain"),
        (PLANE + "laplace(u) = delta(x - 0.5)*delta(y - 0.5)", "product of deltas"),
        (PLANE + "laplace(u) = 1 if x < max(x, y) else 0", "whole area"),
        (PLANE + "laplace(u) = delta(x - y)", "fixed value"),
        ("x in [0, 1]; t in [0, 1]; u_t = u_xx + delta(x - t)", "moving"),
        ("x in [0, 1]; u'' = delta(x^2 - 0.25)", "fixed value"),
        ("x in [0, 1]; u'' = exp(delta(x - 0.5))", "inside a function"),
        ("x in [0, 1]; u'' = delta(x - 0.5)'", "differentiated"),
        ("x in [0, 1]; u'' = u'*delta(x - 0.5)", "jumps at the load"),
        (LINE + "k*u'' = delta(x - 0.5)", "jumps at the load"),
        ("x in [0, 1]; u'' = delta(x - 1)", "edge"),
        ("x in [0, 1]; t in [0, 1]; u_t = delta(x - 0.5)", "balance"),
        ("x in [0, 1]; t in [0, 1]; u_t = u_xx; u = delta(x - 0.5) at t = 0", "only in an equation"),
    ],
)
def test_what_cannot_be_derived_is_refused(text, words):
    with pytest.raises(CompileError, match=words):
        compile_model(text)
