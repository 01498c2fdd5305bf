import numpy as np
import pytest

from symbolic_pinn import ConvergenceWarning, LimitError, compiler, solution
from symbolic_pinn.geometry.samples import gauss
from symbolic_pinn.ir.build import build
from symbolic_pinn.ir.features import FormFeatures
from symbolic_pinn.symbolic.expr.atoms import variable
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.features.finder import FeatureFinder
from symbolic_pinn.symbolic.tables import known_functions


def search(text, names="x", more="", **options):
    lines = [f"{name} in [0, 1]" for name in names.split()]
    model = compiler.compile_model("\n".join([*lines, more, f"diff(u, {names.split()[0]}) = 0"]), **options)
    (expr,) = compiler.quantity(model, text).components
    return model, expr, FeatureFinder(model, [expr])()


def integral(model, expr, found, order):
    """By a Gauss rule on each of the cells that the features ask for."""
    cells, (nodes, weights) = found.cells(model.low, model.high), gauss(order)
    index = np.indices([order] * len(model.low)).reshape(len(model.low), -1).T
    sides = cells[:, 1] - cells[:, 0]
    points = cells[:, :1] + sides[:, None] * nodes[index]
    values = Program([expr])(
        {c.symbol: points[..., i] for i, c in enumerate(model.coordinates)}, known_functions(model)
    )
    return sides.prod(axis=1) @ values[0] @ weights[index].prod(axis=1)


ALONG_A_LINE = {
    "exp(-((x - {a})/{w})^2)": np.pi**0.5,
    "exp(-(x^2 - 2*{a}*x + {a}^2)/{w}^2)": np.pi**0.5,
    "10^(-abs(x - {a})/{w})": 2 / np.log(10),
    "sech((x - {a})/{w})^2": 2,
    "1/cosh((x - {a})/{w})": np.pi,
    "1/(1 + ((x - {a})/{w})^2)": np.pi,
    "1/(1 + ((x - {a})/{w})^40)": 2 * (np.pi / 40) / np.sin(np.pi / 40),
    "tanh((x - {a})/{w}*10) - tanh((x - {a} - {w})/{w}*10)": 2,
    "erf((x - {a})/{w}) - erf((x - {a} - 3*{w})/{w})": 6,
    "1/(1 + exp((x - {a} - 9*{w})/{w})) - 1/(1 + exp((x - {a})/{w}))": 9,
    "atan((x - {a})/{w}) - atan((x - {a} - {w})/{w})": np.pi,
    "max(0, 1 - abs(x - {a})/{w})": 1,
    "1 if (x - {a})^2 < {w}^2 else 0": 2,
    "1 if mod(x, 0.25) < {w} else 0": 4,
    "exp(-(sin(2*pi*(x - {a}))/(2*pi*{w}))^2)": 2 * np.pi**0.5,
}


@pytest.mark.parametrize("width", [1e-3, 1e-6, 1e-8])
@pytest.mark.parametrize("text", ALONG_A_LINE)
def test_a_rule_on_the_cells_integrates_a_narrow_feature(text, width):
    width = max(width, 1e-6) if "x^2" in text else width  # rounding hides more
    model, expr, found = search(text.format(a=round(np.random.default_rng(len(text)).uniform(0.1, 0.4), 9), w=width))
    assert found.complete and len(found.boxes) < 40
    assert integral(model, expr, found, 48) == pytest.approx(ALONG_A_LINE[text] * width, rel=0.01)


IN_A_PLANE = {
    "exp(-((x - 0.31)^2 + (y - 0.43)^2)/{w}^2)": np.pi,
    "exp(-((x - 0.31)/{w})^2)*sech((y - 0.43)/{w})": np.pi**1.5,
    "exp(-(x^2 + y^2 - 0.6*x - 0.8*y + 0.25)/{w}^2)": np.pi,
    "exp(-sqrt((x - 0.31)^2 + (y - 0.43)^2)/{w})": 2 * np.pi,
    "1/(1 + ((x - 0.31)^2 + (y - 0.43)^2)/{w}^2)^2": np.pi,
    "1 - tanh(8*(sqrt((x - 0.31)^2 + (y - 0.43)^2)/{w} - 1))": 2 * np.pi,
    "1 if (x - 0.31)^2 + (y - 0.43)^2 < {w}^2 else 0": np.pi,
    "1 if abs(x + y - 1) < {w} and abs(x - y - 0.2) < {w} else 0": 2,
    "1 if 0.3 < x < 0.3 + {w} and 0.6 < y < 0.6 + {w} else 0": 1,
    "inside(disk((0.31, 0.43), {w}) + box((0.7, 0.7), (0.7 + {w}, 0.7 + {w})))": np.pi + 1,
}


@pytest.mark.parametrize("width", [1e-2, 1e-6])
@pytest.mark.parametrize("text", IN_A_PLANE)
def test_the_same_in_a_plane(text, width):
    model, expr, found = search(text.format(w=width), "x y")
    assert found.complete and len(found.boxes) < 40
    assert integral(model, expr, found, 64) == pytest.approx(IN_A_PLANE[text] * width**2, rel=0.04)


def test_a_peak_that_is_wide_along_each_of_many_coordinates_is_narrow():
    names = [f"x{i}" for i in range(1, 9)]
    assert len(search(f"exp(-50*({' + '.join(f'({name} - 0.4)^2' for name in names)}))", " ".join(names))[2].boxes) == 1


def test_a_peak_in_ten_coordinates_gets_one_tight_box():
    names, centre = [f"x{i}" for i in range(1, 11)], np.linspace(0.11, 0.83, 10).round(2)
    squares = " + ".join(f"({name} - {at})^2" for name, at in zip(names, centre, strict=True))
    ((low, high),) = search(f"exp(-({squares})/1e-14)", " ".join(names))[2].boxes
    assert (low < centre - 5e-7).all() and (high > centre + 5e-7).all() and (high - low < 2e-6).all()


@pytest.mark.parametrize(
    "text",
    [
        "sin(pi*x)*exp(-y) + x*(1 - x)",
        "sin(400*x*y)",
        "exp(-10*((x - 0.5)^2 + (y - 0.5)^2))",
        "1/x + log(y) + 1/sqrt(x^2 + y^2) + 1/(x*(1 - x))",
        "exp(1e3*(x*(1 - y) - x + x*y))",
        "exp(100*(sin(x)^2 + cos(x)^2 - 1))",
        "1/(1e-3 + (x + y)^2 - x^2 - 2*x*y - y^2)",
        "1 if x + y < 1 else 0",
        "tanh((x - y)/0.1)",
    ],
)
def test_nothing_is_found_where_nothing_is_narrow(text):
    found = search(text, "x y")[2]
    assert found.complete and not len(found.boxes) and not any(map(len, found.breaks))


def test_breaks_are_exact():
    found = search("(1 if sin(20*x) > 0.5 else 0) + floor(3*x) + abs(x - 0.123)")[2]
    roots = [(phase + 2 * np.pi * k) / 20 for k in range(4) for phase in (np.pi / 6, 5 * np.pi / 6)]
    np.testing.assert_allclose(found.breaks[0], sorted([*roots[:7], 1 / 3, 2 / 3, 0.123]), rtol=1e-14)


def test_a_test_that_only_touches_has_no_break():
    assert not len(search("1 if x^2 - x + 0.25 + 1e-13 < 0 or sin(9*x) > 1 else 0")[2].breaks[0])


def test_too_many_switches_are_refused():
    with pytest.raises(LimitError, match="too often"):
        search("floor(1e9*x)")


def test_a_thin_slanted_ridge_is_followed_or_reported():
    model, expr, found = search("exp(-((x - y)/1e-3)^2)", "x y")
    assert found.complete and integral(model, expr, found, 16) == pytest.approx(np.pi**0.5 * 1e-3, rel=0.01)
    for ridge in ("exp(-((x - y)/1e-6)^2)", "exp(-((x - 0.77*y)/1e-10)^2)", "1 if abs(x - 0.7*y) < 1e-11 else 0"):
        assert not search(ridge, "x y")[2].complete


@pytest.mark.parametrize("kind", ["linear", "step"])
def test_one_row_of_a_long_table_is_found(kind):
    x = np.linspace(0, 1, 100_001)
    rows = {"x": x, "f": 1e5 * (np.arange(len(x)) == 31_234)}
    more = f'f(x) = table("a.csv", "x", "f", {kind})\ndata "a.csv": u = "f"'
    assert integral(*search("f(x)", more=more, data=rows), 16) == pytest.approx(1, rel=0.01)


def test_a_form_has_the_features_of_its_conditions_for_the_unknowns_values():
    text = (
        "x in [0, 1]\nt in [0, 1]\nu_t = u_xx + delta(x - 0.7)\nu = exp(-((x - a)/1e-5)^2) at t = 0\nu = 0 on boundary"
    )
    features = FormFeatures(build(compiler.compile_model(text)))
    for centre in (0.2, 0.4):
        found = features({variable("a"): centre})
        np.testing.assert_allclose(found.boxes, [[[centre, 0], [centre, 0]]], atol=1e-4)
        assert found.breaks[0].tolist() == [0.7]


@pytest.mark.parametrize("half", [0.03, 1e-6])
def test_a_patch_of_a_curved_boundary_has_exact_ends(half):
    text = f"(x, y) in disk((0, 0), 1)\nlaplace(u) = u\ndn(u) = 1 on boundary where abs(atan2(y, x) - 1) < {half}"
    found = FormFeatures(build(compiler.compile_model(text + "\ndn(u) = 0 elsewhere")))()
    np.testing.assert_allclose(found.breaks[0], np.cos([1 + half, 1 - half]), atol=1e-12)
    assert not len(found.breaks[1]) and found.complete
    assert np.ptp(found.boxes, axis=1).max(axis=1).min() < 5 * half


@pytest.mark.parametrize("front", ["(x + y - z)/0.05", "(x + y - z)/0.01", "(sqrt(x^2 + y^2 + z^2) - 0.5)/0.01"])
def test_a_slanted_front_in_space_takes_few_boxes(front):
    found = search(f"tanh({front})", "x y z")[2]
    assert found.complete and len(found.boxes) < 300


def test_a_ridge_that_is_too_thin_to_follow_is_not_called_converged():
    text = "x in [0, 1]\ny in [0, 1]\nlaplace(u) = exp(-((x - y - 0.0123)/1e-8)^2)\nu = x on boundary"
    with pytest.warns(ConvergenceWarning):
        assert not solution.solve(compiler.compile_model(text), tol=0.1).converged


@pytest.mark.parametrize("seed", range(60))
def test_a_coarse_rule_on_the_cells_sees_a_random_spot(seed):
    rng, dimension = np.random.default_rng(seed), 1 + seed % 3
    width = float(f"{10 ** rng.uniform(-1.3 if seed % 2 else -7, -1):.2g}") / (1 + seed % 4)
    squares = " + ".join(f"({name} - {rng.uniform(0.2, 0.8):.9f})^2" for name in "xyz"[:dimension])
    ball = [2, np.pi, 4 * np.pi / 3][dimension - 1]
    text, size = (
        (f"1 if {squares} < {width}^2 else 0", ball)
        if seed % 5 == 0
        else (f"exp(-({squares})/{width}^2)", np.pi ** (dimension / 2))
    )
    assert 0.01 < integral(*search(text, " ".join("xyz"[:dimension])), 10) / (size * width**dimension) < 100


def test_a_peak_whose_formula_depends_on_the_material_is_found():
    source = "exp(-((x - (0.2 if inside(disk((0, 0), 0.5)) else 0.8))^2 + (y - 0.3)^2)/1e-8)"
    form = build(compiler.compile_model(f"x in [0, 1]\ny in [0, 1]\nlaplace(u) = {source}\nu = 0 on boundary"))
    boxes = FormFeatures(form)().boxes
    for peak in ([0.2, 0.3], [0.8, 0.3]):
        around = boxes[((boxes[:, 0] < peak) & (peak < boxes[:, 1])).all(axis=1)]
        assert np.ptp(around, axis=1).max(axis=1).min() < 2e-3


MANY = [f"x{i}" for i in range(1, 61)]


def total(term):
    return "(" + " + ".join(term.format(x=x) for x in MANY) + ")"


@pytest.mark.parametrize(
    "text",
    [f"exp({total('cos(6*{x})')}/6)", f"max({total('{x}')} - 34, 0)", f"1/(0.001 + {total('{x}^2')})"],
    ids=["tail of a sum", "basket option", "pole in a corner"],
)
def test_a_sum_over_many_axes_is_no_narrow_feature(text):
    found = search(text, " ".join(MANY))[2]
    assert found.complete and not len(found.boxes)


def test_a_peak_is_found_among_many_axes():
    found = search(f"exp(-{total('({x} - 0.3)^2')}/0.001^2)", " ".join(MANY))[2]
    assert found.complete and abs(found.boxes - 0.3).max(axis=(1, 2)).min() < 0.01


def test_a_thin_ridge_among_many_axes_is_given_up():
    assert not search(f"exp(-({total('{x}')} - 30)^2/1e-10)", " ".join(MANY))[2].complete
