"""Problems are written on one line, with `;` between statements."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symbolic_pinn.compiler import compile_model
from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.symbolic import checks
from symbolic_pinn.symbolic.checks.posedness import analyse
from symbolic_pinn.symbolic.probing import Probe
from symbolic_pinn.symbolic.structure import heaviest_pairing

X, T = "x in [0, 1]; ", "t in [0, 1]; "
XT, XY = X + T, X + "y in [0, 1]; "
DISK = "(x, y) in disk((0, 0), 1); "
RING = "hole = disk((0, 0), 0.5); rim = disk((0, 0), 1); (x, y) in rim - hole; "
STOKES = "field u, v, p; U = (u, v); grad(p) = laplace(U); div(U) = 0; "
FLOW = "field u, v, p; U = (u, v); U_t + dot(U, grad(U)) + grad(p) = laplace(U); div(U) = 0; "
CHANNEL = "U = (y*(1 - y), 0) at x = 0; U = (0, 0) at y = 0; U = (0, 0) at y = 1; "


def missing_conditions(problem):
    analysis = analyse(Probe(problem))
    return [*analysis.errors, *analysis.gaps]


def spare_conditions(problem):
    return analyse(Probe(problem)).spare


def model(text):
    return compile_model(text.replace("; ", "\n"))


SOUND = {
    "inflow": XT + "u_t + u_x = 0; u = x at t = 0; u = -t at x = 0",
    "inflow from the right": XT + "u_t = 2*u_x; u = x at t = 0; u = 2*t at x = 1",
    "outflow at both ends": "x in [-1, 1]; " + T + "u_t + x*u_x = 0; u = x at t = 0",
    "transport backwards": XT + "u_t + u_x = 0; u = x at t = 1; u = 2 - t at x = 1",
    "inviscid burgers": XT + "u_t + u*u_x = 0; u = x at t = 0",
    "steady transport": XY + "u_x + u_y = 1; u = 0 at x = 0; u = 0 at y = 0",
    "transport on a disk": DISK + "u_x + 2*u_y = 1; u = 0 on boundary where x + 2*y < 0",
    "kinetic": X + "v in [-1, 1]; field f; v*f_x = f_vv; f = 1 at x = 0 where v > 0; f = 0 at x = 1 where v < 0; "
    "f_v = 0 at v = -1; f_v = 0 at v = 1",
    "marching": XY + "u_x = u_yy; u = 1 at x = 0; u = 0 at y = 0; u = 0 at y = 1",
    "waves in an undeclared time": XY + "u_yy = u_xx; u = x at y = 0; u_y = 0 at y = 0; u = 0 at x = 0; u = 1 at x = 1",
    "acoustics": XT + "p_t + u_x = 0; u_t + p_x = 0; p = x at t = 0; u = 0 at t = 0; u = 0 on boundary",
    "gas between walls": XT + "field r, u, p; r_t + (r*u)_x = 0; u_t + u*u_x + p_x/r = 0; p_t + u*p_x + p*u_x = 0; "
    "r = 1 at t = 0; u = 0 at t = 0; p = 1 + x at t = 0; u = 0 on boundary",
    "counterflow": XT
    + "a_t + a_x = b - a; b_t - b_x = a - b; a = 0 at t = 0; b = 0 at t = 0; a = t at x = 0; b = 0 at x = 1",
    "stokes": XY + STOKES + "U = (y, 0) on boundary; mean(p) = 0",
    "stokes with an outlet": XY + STOKES + CHANNEL + "p = 0 at x = 1; v = 0 at x = 1",
    "stokes in a ring": RING + STOKES + "U = (-y, x) on hole; U = (0, 0) on rim; p = 0 at x = 1, y = 0",
    "unsteady flow": XY + T + FLOW + "U = (0, 0) at t = 0; U = (t*y, 0) on boundary; p = 0 at x = 0, y = 0",
    "darcy": XY + "field u, v, p; u = -p_x; v = -p_y; u_x + v_y = 1; p = 0 on boundary",
    "stream function": XY
    + "field psi, w; laplace(psi) = w; laplace(w) = 1; psi = 0 on boundary; dn(psi) = 0 on boundary",
    "no spatial derivative": XT
    + "field u, v; u_t = u_xx - v; v_t = u; u = 0 at t = 0; v = x at t = 0; u = 0 on boundary",
    "algebraic": T + "field y, z; y' = z; z + z^3 = y; y(0) = 1",
    "only algebraic": X + "field u; u + u^3 = x",
    "capacitor between nodes": T + "a' - b' + a = sin(t); b' - a' + b = 0; a(0) = 0",
    "centre": "r in [0, 1]; u'' + 2*u'/r = 1; u(1) = 0",
    "centre, stated": "r in [0, 1]; (r*u_r)_r = r; u'(0) = 0; u(1) = 0",
    "lane-emden": "r in [0, 1]; u'' + 2*u'/r + u^5 = 0; u(0) = 1; u'(0) = 0",
    "sphere": "r in [0, 1]; spherical r; " + T + "u_t = laplace(u); u = 1 at t = 0; u = 0 at r = 1",
    "polar": "r in [0, 1]; theta in [0, 2*pi] periodic; cylindrical r, theta; laplace(u) = 1; u = 0 at r = 1",
    "axis of a shape": "(r, z) in disk((0, 0), 1) & box((0, -1), (1, 1)); cylindrical r, z; laplace(u) = 1; "
    "u = 0 on boundary where r > 1e-9",
    "legendre": "x in [-1, 1]; ((1 - x^2)*u_x)_x - u = x",
    "black-scholes": "S in [0, 3]; "
    + T
    + "V_t + S^2*V_SS + S*V_S - V = 0; V = max(S - 1, 0) at t = 1; V_S = 1 at S = 3",
    "final time": T + "y' = y; y(1) = 1",
    "both ends of time": T + "y'' = -y; y(0) = 0; y(1) = 1",
    "inside": X + "u'' = 1; u(0.3) = 0; u'(0.6) = 0",
    "periodic": "x in [0, 1] periodic; u'' = sin(2*pi*x); mean(u) = 0",
    "periodic in time": "t in [0, 1] periodic; y' + y = sin(2*pi*t)",
    "ends tied": XT + "u_t = u_xx; u = x at t = 0; u(0, t) = u(1, t); u_x(0, t) = u_x(1, t)",
    "all on one field": X + "field M, w; M'' = 1; w'' = M; w = 0 on boundary; w' = 0 on boundary",
    "integral": X + "u'' = 1; u(0) = 0; integral(u) = 1",
    "integral in time": XT + "u_t = u_xx; u = 1 at t = 0; u_x = 0 at x = 0; integral(u) = 1 + t",
    "neumann": XY + "laplace(u) = cos(pi*x); dn(u) = 0 on boundary; u = 0 at x = 0, y = 0",
    "insulated": XT + "u_t = u_xx; u = x at t = 0; u_x = 0 on boundary",
    "third order": XT + "u_t + u_xxx = 0; u = 0 at t = 0; u = t on boundary; u_x = 0 at x = 1",
    "mixed derivative": XT + "u_t - u_xxt + u_x = 0; u = x at t = 0; u = x on boundary",
    "a face in parts": XY
    + "laplace(u) = 0; u = 1 at y = 0 where x < 0.5; u_y = 0 at y = 0 where x >= 0.5; u = 0 elsewhere",
    "clash at corners": XY + "laplace(u) = 0; u = 1 at y = 1; u = 0 elsewhere",
    "said twice": XY + "laplace(u) = 0; u = sin(pi*x)*y on boundary; u = 0 at x = 1",
    "equations in parts": X + "u'' = 1 where x < 0.5; u'' = 2 where x >= 0.5; u = 0 on boundary",
    "a tank on a rod": XT + "field u(x, t), m(t); u_t = u_xx; m_t = -u_x(1, t); u = 0 at t = 0; m = 1 at t = 0; "
    "u = 0 at x = 0; u = m at x = 1",
    "monge-ampere": XY + "u_xx*u_yy - u_xy^2 = 1; u = x^2 + y^2 on boundary",
}

WITH_ONE_SPARE = {
    "string": X + "u'' + lambda*u = 0; u = 0 on boundary; u'(0) = 1",
    "drum": DISK + "laplace(u) + lambda*u = 0; u = 0 on boundary; integral(u^2) = 1",
    "bessel": "r in [0, 1]; u'' + u'/r + lambda*u = 0; u(0) = 1; u(1) = 0",
    "bessel, stated": "r in [0, 1]; u'' + u'/r + lambda*u = 0; u(0) = 1; u'(0) = 0; u(1) = 0",
    "rate": T + "y' = -k*y; y(0) = 1; y(1) = 0.5",
    "one reading": XT + "u_t = k*u_xx; u = sin(pi*x) at t = 0; u = 0 on boundary; u(0.5, 1) = 0.3",
}

OPEN = [
    (T + "y' = y", "initial.* y at t = 0"),
    (X + "a_xx = a - b; b_xx = b - a + cos(pi*x); a_x = 0 on boundary; b_x = 0 on boundary", "level of a and b"),
    (XT + "u_t + u*u_x = 0; u = 1 + x at t = 0", "x = 0, where it flows in"),
    (T + "y' = 1/sqrt(t)", "initial.* y at t = 0"),
    (T + "y'' = y; y(1) = 0", "y' at t = 1"),
    (T + "a' = b; b' = -a; a(0) = 1", " b at t = 0"),
    (T + "a' = -a; b' = a; a(0) = 1; a(1) = 2", " b at t = 0"),
    (XT + "u_tt = u_xx; u = x at t = 0; u = x on boundary", "u_t at t = 0"),
    (XT + "u_t = u_xx; u = 0 on boundary", "initial.* u at t = 0"),
    (XT + "u_t = u_xx; u = 0 on boundary; u = 0 at t = 0 where x < 0.5", "u at t = 0, near x"),
    (XT + "u_t = u_xx; u = 0 at t = 0; u = t at x = 0; u_x = 0 at x = 0", "u or u_x at x = 1"),
    (XT + "u_t + u_x = 0; u = x at t = 0; u = 1 - t at x = 1", "x = 0, where it flows in"),
    (XT + "u_tt + u_xxxx = 1; u = 0 at t = 0; u_t = 0 at t = 0; u = 0 on boundary", "u_x or u_xx or u_xxx at x = 0"),
    (XY + "laplace(u) = 1; u = 0 at x = 0; u = 0 at x = 1; u = 0 at y = 0", "u or u_y at y = 1"),
    (XY + "laplace(u) = 1; u = 0 on boundary where x < 0.9", "missing"),
    (XY + STOKES + CHANNEL + "mean(p) = 0", "at x = 1"),
    (RING + "laplace(u) = 1; u = 0 on rim", r"u or dn\(u\) on the boundary near"),
    (X + "u'' = 1; u(0) = 0; u = 0 at x = 0", "at x = 1"),
    (X + "1e-12*u'' = u'; u(0) = 0", "at x = 1"),
    ("r in [0, 1]; u'' + u'/r = 1; u'(0) = 0", "at r = 1"),
    ("r in [0.01, 1e4]; u'' + u'/r = 1; u(1e4) = 0", "at r = 0.01"),
    (X + "u'' = cos(pi*x); u' = 0 on boundary", "level of u.*constant"),
    (X + "u'' = 0; u(0) = u(1); u'(0) = u'(1)", "level of u"),
    (DISK + "laplace(u) = x; dn(u) = 0 on boundary", "level of u"),
    (T + "u' + v' = u; u(0) = 1; v(0) = 0; field u, v", "too few equations.*v"),
    (T + "field u; u' = 1; u'' = 0; u(0) = 1", "too many equations"),
    (X + "u'' = 1 where x < 0.5; u = 0 on boundary", "too few equations.*near x"),
]


@pytest.mark.parametrize("name", SOUND)
def test_sound_problems_lack_nothing(name):
    sound = model(SOUND[name])
    assert [str(error) for error in checks.problems(sound)] == []
    assert missing_conditions(sound) == []
    assert spare_conditions(sound) == 0


@pytest.mark.parametrize("name", WITH_ONE_SPARE)
def test_a_spare_condition_determines_an_unknown(name):
    sound = model(WITH_ONE_SPARE[name])
    assert (checks.problems(sound), missing_conditions(sound), spare_conditions(sound)) == ([], [], 1)


@pytest.mark.parametrize(("text", "said"), OPEN)
def test_what_is_left_open_is_named(text, said):
    assert missing_conditions(model(text))
    with pytest.raises(IllPosedError, match=said):
        checks.check(model(text))


@pytest.mark.parametrize("rest", ["U = (y, 0) on boundary", CHANNEL + "p = 0 at x = 1"])
def test_a_loosely_held_pressure_is_noted_but_not_refused(rest):
    flow = model(XY + STOKES + rest)
    assert checks.problems(flow) == []
    assert len(missing_conditions(flow)) == 1


def test_data_stand_in_only_for_fields_that_they_can_see():
    text, readings = T + "a' = -a; b' = a", {"t": [0.1, 0.5, 0.9]}
    seen = compile_model(text.replace("; ", "\n"), data=readings | {"b": [1, 2, 3]})
    assert checks.problems(seen) == []
    assert len(missing_conditions(seen)) == 2
    with pytest.raises(IllPosedError, match=" b at t = 0"):
        checks.check(compile_model(text.replace("; ", "\n"), data=readings | {"a": [1, 2, 3]}))


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.integers(-2, 4), min_size=16, max_size=16))
def test_the_heaviest_pairing_is_the_best_permutation(entries):
    weights = np.reshape(entries, (4, 4)).astype(float)
    best = max(itertools.permutations(range(4)), key=lambda order: weights[range(4), order].sum())
    total, tight = heaviest_pairing(weights)
    assert total == weights[range(4), best].sum()
    assert tight[range(4), best].all()
