import numpy as np
import pytest

from symbolic_pinn import Error, compiler, solution
from symbolic_pinn.symbolic import checks

ODE = "t in [0, 1]\ny(0) = 1\n"
ROD = "x in [0, 1]\nt in [0, 1]\nu = x at t = 0\nu = x on boundary\n"
SQUARE = "x in [0, 1]\ny in [-2, 2]\nlaplace(u) = 0\n"


def refusal(text):
    with pytest.raises(Error) as caught:
        compiler.compile_model(text)
    assert caught.value.span
    return f"{caught.value.cause} {caught.value.fix}"


def solve(text, **settings):
    found = solution.solve(compiler.compile_model(text), **settings)
    assert found.converged
    return found


@pytest.mark.parametrize(
    ("side", "narrow"),
    [
        ("-2*(y - 20) + 10 if t < 5 else 0", "-2*(y - 20) + (10 if t < 5 else 0)"),
        ("1e-3 if t < 5 else (2) - y", "(1e-3 if t < 5 else (2)) - y"),
        ("(y + 1) - (2) if t < 5 else 0 + y", "(y + 1) - ((2) if t < 5 else 0) + y"),
    ],
)
def test_a_bare_choice_is_refused_with_both_bracketings(side, narrow):
    said = refusal(f"{ODE}y' = {side}")
    for reading in (narrow, f"({side})"):
        assert f"`{reading}`" in said
        compiler.compile_model(f"{ODE}y' = {reading}")


@pytest.mark.parametrize(
    "lines",
    [
        "y' = (y + 1) if t < 5 else -y",
        "f = 1 + t if t < 5 else 0\ny' = f",
        "y'' = 1\ny'(0) = 1 + t if t < 5 else 0",
        "field y, z\ny' = z\nz = y + 1 if t < 5 else 0",
        "y' = -y + -1",
        "unknown yt\ny' = yt",
        "unknown \u0430\ny' = \u0430",
        "v = 1\ny' = ν*v*yield*скорость",
    ],
)
def test_text_with_one_reading_is_accepted(lines):
    assert compiler.compile_model(ODE + lines).equations


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ROD + "u_t = uxx", "`u_xx`"),
        (ROD + "u_t = u_xx - 2*ux", "`u_x`"),
        (ROD + "kappa = 1\nu_t = kappa*u_xx + k\u0430ppa", "cyrillic small letter a"),
        (ROD + "u_t = u_xx + sin(\u0445)", "write `x`"),
        (ROD + "\u0441 = 1\nu_t = \u0441*u_xx + c", "cyrillic"),
        (ROD + "μ = 1\nu_t = μ*u_xx + µ", "only looks like"),
        (ROD + "k in [1, 2]\nu_t = k*u_xx", "parameter k in [1, 2]"),
        ("x in [0, 1]\nY in [0, 1]\nlaplace(u) = 1\nu = 0 at x = 0\nu = 0 at x = 1", "name it x, y or z"),
        (ODE + "y' = -y +- 0.2", "`+-`"),
        (ODE + "y' = +-y", "`+-`"),
        (ODE + "y' = -y*(1 ± 0.2)", "`+-`"),
        (ODE + "y' = -y + 0.1*dW", "stochastic"),
        (ODE + "y' = -y + randn()", "stochastic"),
        (ODE + "y' = sum(k*y for k in [1, 5])", "write the terms out"),
        (ODE + "y' = y[1]", "no indices"),
        (ODE + "y' = ceil(t)", "-floor(-x)"),
        (ODE + "y' = 1\nminimize integral(y^2)", "objectives"),
        (ODE + "y' = 1 if t < 1 elif t < 2 else 3", "chain it"),
        (ODE + "y' = diff(y, t, -1)", "integral"),
        (ROD + "u_t = -(-laplace)^0.5*u", "fractional Laplacian"),
        (ROD + "u_t = u_xx + max(u)", "extreme"),
        ('(x, y) in mesh("a.msh")\nlaplace(u) = 1', "polygon"),
    ],
)
def test_a_slip_or_a_request_is_refused_by_name(text, said):
    assert said in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "x in [0, 1]\ns in [0, 1]\nlaplace(u) + u_ss = 0\nu = s on boundary",
        "x in [0, 1]\nk in [1, 2]\nu_xx = k\nu = 0 at x = 0\nu = 0 at x = 1",
        "x in [0, 1]\nk in [1, 2]\nlaplace(u) = k",
    ],
)
def test_a_coordinate_with_one_reading_is_accepted(text):
    assert len(compiler.compile_model(text).coordinates) == 2


@pytest.mark.parametrize(
    ("lines", "exact"),
    [
        ("spherical r\nlaplace(u) = -6\nu = 2 on boundary", "6 - r^2"),
        ("cylindrical r\nlaplace(u) = -4\nu = 2 elsewhere", "6 - r^2"),
        (
            "z in [0, 1]\ncylindrical r, z\nlaplace(u) = laplace((4 - r^2)*z*(1 - z))\nu = 0 on boundary",
            "(4 - r^2)*z*(1 - z)",
        ),
        ("theta in [0, pi]\nspherical r, theta\nlaplace(u) = 0\nu = 2*cos(theta) on boundary", "r*cos(theta)"),
    ],
)
def test_the_centre_the_axis_and_the_poles_are_not_boundary(lines, exact):
    found = solve(f"r in [0, 2]\n{lines}\nexact u = {exact}")
    assert found.errors["u"] < 3e-4
    assert not checks.check(found.model).spare


@pytest.mark.parametrize(
    "law",
    [
        "1 if y >= 0 else exp(y)",
        "0.4 if y >= -0.1 else 0.1 + 0.3*(1 + (a*abs(y + 0.1))^n)^(1/n - 1)",
        "0 if y < 0 else y^2 if y < 2 else 4",
        "(y - t)*heaviside(y - t)*max(t, 0.5)",
        "1 if abs(y) < 1 else 1/abs(y)",
        "diff(max(y, 0)^2, t)",
        "(1 + t)^2 if y > 1 else y + 2*t + t^2",
    ],
)
def test_a_continuous_choice_may_be_differentiated(law):
    assert compiler.compile_model(f"{ODE}y' + diff({law}, t) = 1").equations


@pytest.mark.parametrize(
    "law",
    [
        "1 if y >= 0 else 0.999999*exp(y)",
        "1e-20 if y >= 0 else y",
        "1 if y > 0 and t > 5 else 0",
        "max(t - 5, 0) if y > 0 else 0",
        "a if y > 0 else b",
        "0 if y < 0 else 1/y",
        "diff(0 if y < 0 else y, t)",
    ],
)
def test_a_jump_may_not(law):
    assert "differentiates a jump" in refusal(f"{ODE}y' + diff({law}, t) = 1")


def test_the_derivative_of_a_continuous_choice_is_right():
    found = solve("t in [0, 3]\nfield h\nw(h) = 1 + 2*h if h >= 0 else exp(h)\ndiff(w(h), t) = 1\nh(0) = -1", tol=1e-6)
    assert found.evaluate("h", t=3) == pytest.approx((np.exp(-1) + 2) / 2, rel=1e-5)
    assert found.evaluate("w'(h)", t=3) == 2


def test_a_condition_with_the_rate_of_a_field_of_time_is_its_equation():
    lines = [
        "field u, s(t)",
        "u_t = u_xx",
        "-u_x = s at x = 0",
        "u = 0 at x = 1",
        "u = 1 - x at t = 0",
        "s = 1 at t = 0",
    ]
    found, textbook = (
        solve("\n".join(["x in [0, 1]", "t in [0, 0.5]", *lines, last]), tol=1e-3)
        for last in ("s' = -u_x at x = 1", "s' = -u_x(1, t)")
    )
    assert found.evaluate("s", t=0.5) == pytest.approx(textbook.evaluate("s", t=0.5), rel=1e-3)


@pytest.mark.parametrize("test", ["y > 1.999999", "y >= 2", "y == 2", "abs(y - 2) < 1e-9", "not y < 1.99999"])
def test_a_test_that_singles_out_a_face_is_that_face(test):
    lid, rest = compiler.compile_model(f"{SQUARE}dn(u) = 1 on boundary where {test}\nu = 0 elsewhere").conditions
    face = compiler.compile_model(f"{SQUARE}dn(u) = 1 at y = 2").conditions[0]
    assert (lid.residual, lid.place.pinned, lid.place.boundary, lid.place.where) == (
        face.residual,
        ((1, 2.0),),
        False,
        True,
    )
    assert rest.place.without == (lid.place,)


def test_two_faces_and_their_complement_cost_no_more_than_faces():
    found = solve(f"{SQUARE}u = y on boundary where abs(y) > 1.999999\ndn(u) = 0 on boundary where abs(y) <= 1.999999")
    assert found.evaluate("u", x=0.3, y=0.7) == pytest.approx(0.7, abs=1e-10)


@pytest.mark.parametrize(
    "text",
    [
        SQUARE + "u = 1 on boundary where y > 1.999",
        "(x, y) in disk((0, 0), 1)\nlaplace(u) = 0\nu = 1 on boundary where y > 0.999999",
    ],
)
def test_a_real_patch_stays_a_patch(text):
    assert compiler.compile_model(text).conditions[0].place.boundary
