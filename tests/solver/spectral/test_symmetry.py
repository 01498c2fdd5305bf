"""Symmetries are found where they hold and nowhere else, and the fields are read back in the user's coordinates."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import cos, exp, hypot, pi, sin, sqrt
from scipy.special import j0, j1, jn_zeros

from symbolic_pinn import load
from symbolic_pinn.solver.spectral.space.folding import radial_terms
from symbolic_pinn.solver.spectral.symmetry import mirrors, rotation
from symbolic_pinn.solver.spectral.symmetry.mirrors import mirrors_of
from symbolic_pinn.solver.spectral.symmetry.rotation import radial
from symbolic_pinn.symbolic import places
from symbolic_pinn.symbolic.expr.atoms import Jet
from symbolic_pinn.symbolic.model import Place

BALL = "(x, y, z) in ball((0.3, 0, -1), 1)"
PLATE = "x in [0, 2]; y in [-1, 1]"
COLD = "u = 0 on boundary"
ELASTIC = "field u, v; U = (u, v); stress = sym(grad(U)) + div(U)*identity"


@pytest.mark.parametrize(
    ("text", "signs"),
    [
        (f"{PLATE}; laplace(u) = 1; {COLD}", {0: (1,), 1: (1,)}),
        (f"{PLATE}; laplace(u) = x*(2 - x)*sin(3*y); {COLD}", {0: (1,), 1: (-1,)}),
        (f"{PLATE}; laplace(u) = exp(-(x - 0.3)^2) + exp(-(x - 1.7)^2) + y; {COLD}", {0: (1,)}),
        (f"{PLATE}; laplace(u) = 1 + 1e-30*x*y; {COLD}", {}),
        (f"{PLATE}; laplace(u) = 1 + exp(-1e9*((x - 0.7)^2 + y^2)); {COLD}", {1: (1,)}),
        (f"{PLATE}; laplace(u) + u_x = 1; {COLD}", {1: (1,)}),
        (f"{PLATE}; laplace(u) + u^2 = y; {COLD}; guess u = x", {}),
        (f"{PLATE}; laplace(u) = 0; u = 1 at x = 0; u = -1 at x = 2; dn(u) = 0 elsewhere", {0: (-1,), 1: (1,)}),
        (f"{PLATE}; laplace(u) = 0; u = 1 on boundary where y > 0.5; u = 0 elsewhere", {0: (1,)}),
        (f"{PLATE}; laplace(u) + 5*u = 1; {COLD}", {}),  # an odd mode could resonate
        (f"{PLATE}; laplace(u) - 5*u = 1; {COLD}", {0: (1,), 1: (1,)}),
        (f"{PLATE}; {ELASTIC}; div(stress) = (0, 1); U = 0 at x = 0; dot(normal, stress) = 0 elsewhere", {1: (-1, 1)}),
        (f"(x, y) in box((0, 0), (2, 1)) - disk((0.7, 0.5), 0.1); laplace(u) = 1; {COLD}", {1: (1,)}),
        (f"(x, y) in polygon((0, 0), (2, 0), (1, 3)); laplace(u) = 1; {COLD}", {0: (1,)}),
        (f"{PLATE}; k = 2 if inside(disk((1, 0.3), 0.2)) else 1; div(k*grad(u)) = 1; {COLD}", {0: (1,)}),
        (f"{PLATE}; t in [0, 1]; u_t = laplace(u); {COLD}; u = (1 if x < 1 else 0) at t = 0", {1: (1,)}),
    ],
)
def test_mirrors(prepare, text, signs):
    assert {mirror.axis: mirror.signs for mirror in mirrors_of(prepare(text).model)} == signs


@pytest.mark.parametrize(
    ("text", "dimension"),
    [
        (f"{BALL}; laplace(u) = exp(u)*dot(grad(u), grad(u)); dn(u) = 1 - u on boundary", 1),
        (f"{BALL}; laplace(u) = y; {COLD}", 2),
        (f"{BALL}; laplace(u) = x*y; {COLD}", 3),
        (f"{BALL}; laplace(u) = 1 + exp(-1e9*((x - 0.5)^2 + (y - 0.1)^2 + (z + 1)^2)); {COLD}", 3),
        (f"{BALL}; u_xx + u_yy + 2*u_zz = 1; {COLD}", 2),
        (f"{BALL} - ball((0.3, 0.2, -1), 0.1); laplace(u) = 1; {COLD}", 2),
        (f"(x, y) in disk((0, 0), 1); z in [0, 2]; laplace(u) + u_z = 1; {COLD}", 2),
        ("(x, y) in disk((0, 0), 1); laplace(u) = 1; u = 0 on boundary where y > 0; dn(u) = 0 elsewhere", 2),
        (f"(x, y) in ellipse((0, 0), (1, 2)); laplace(u) = 1; {COLD}", 2),
        (f"(x, y) in box((-1, -1), (1, 1)) - disk((0, 0), 0.5); laplace(u) = 1; {COLD}", 2),
    ],
)
def test_rotations(prepare, text, dimension):
    assert len(radial(prepare(text).model).space) == dimension


@settings(max_examples=12, deadline=None, derandomize=True)
@given(orders=st.tuples(*[st.integers(0, 2)] * 3))
def test_a_radial_fields_derivatives_follow_from_those_along_the_radius(orders):
    *axes, r = sympy.symbols("x y z r", positive=True)
    profile, point = r**3 + 1 / r, np.array([0.2, -0.3, 0.6])
    field = profile.subs(r, sympy.sqrt(sum(x**2 for x in axes)))
    expected = field.diff(*zip(axes, orders, strict=True)).subs(zip(axes, point, strict=True))
    terms = radial_terms(Jet(0, orders), (0, 1, 2), point / 0.7)
    found = sum(factor * 0.7**power * profile.diff(r, jet.orders[0]).subs(r, 0.7) for jet, factor, power in terms)
    assert float(found) == pytest.approx(float(expected), rel=1e-10)


def quenched_ball(x, y, z, t):
    n = np.arange(1, 400)[:, None]
    return (2 * (-1.0) ** (n + 1) * np.sinc(n * hypot(hypot(x - 0.3, y), z + 1)) * exp(-((n * pi) ** 2) * t)).sum(0)


def quenched_cylinder(x, z, y, t):
    roots, odd = jn_zeros(0, 300)[:, None], np.arange(1, 600, 2)[:, None] * pi
    across = (2 * j0(roots * hypot(x, z)) / (roots * j1(roots)) * exp(-(roots**2) * t)).sum(0)
    return across * (4 * sin(odd * y) / odd * exp(-(odd**2) * t)).sum(0)


def coated_ball(x, y, z):
    r = sqrt(x**2 + y**2 + z**2)
    return np.where(r < 0.5, 3 + (0.25 - r**2) / 10 + 0.75, 3 + 1 - r**2)


QUENCH = f"t in [0, 0.2]; u_t = laplace(u); u = 1 at t = 0; {COLD}"
CLOSED_FORMS = {
    "a quenched ball": (f"{BALL}; {QUENCH}", 1e-3, quenched_ball),
    "a quenched cylinder": (f"(x, z) in disk((0, 0), 1); y in [0, 1]; {QUENCH}", 1e-3, quenched_cylinder),
    "a coated ball": (
        "(x, y, z) in ball((0, 0, 0), 1); k = 10 if inside(ball((0, 0, 0), 0.5)) else 1; div(k*grad(u)) = -6"
        "; dn(u) = 1 - u on boundary",
        1e-6,
        coated_ball,
    ),
    "a tube with named walls": (
        "bore = disk((1, 2), 0.1); (x, y) in disk((1, 2), 1) - bore; laplace(u) = 0; dn(u) = 10 on bore"
        "; u = 0 elsewhere",
        1e-6,
        lambda x, y: -np.log(hypot(x - 1, y - 2)),
    ),
    "a clamped round plate": (
        "(x, y) in disk((0, 0), 1); laplace(laplace(u)) = 64; u = 0 on boundary; dn(u) = 0 on boundary",
        1e-5,
        lambda x, y: (1 - x**2 - y**2) ** 2,
    ),
    "a ball in a gradient": (
        "(x, y, z) in ball((0, 0, 0), 2) - ball((0, 0, 0), 1); laplace(u) = 0; u = y/(x^2 + y^2 + z^2)^1.5 on boundary",
        1e-4,
        lambda x, y, z: y / (x**2 + y**2 + z**2) ** 1.5,
    ),
    "an odd field": (
        "(x, y) in box((-1, -1), (1, 1)) - disk((0, 0), 0.3); laplace(u) = 0; u = x/(x^2 + y^2) on boundary",
        1e-5,
        lambda x, y: x / (x**2 + y**2),
    ),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_a_closed_form_is_met_and_survives_saving(check, tmp_path, name):
    text, tol, exact = CLOSED_FORMS[name]
    solved = check(text, tol=tol, u=exact)
    solved.save(tmp_path / "saved.safetensors")
    at = {c.name: c.low + (c.high - c.low) * np.array([0.25, 0.3, 0.7]) for c in solved.model.coordinates}
    again = load(tmp_path / "saved.safetensors")
    assert again.evaluate("u_x", **at) == pytest.approx(solved.evaluate("u_x", **at), rel=1e-12)


def test_derivatives_and_integrals_are_cartesian_even_at_the_centre(solve):
    source = "(4*s - 6)*exp(-s)"
    solved = solve(
        f"{BALL}; s = (x - 0.3)^2 + y^2 + (z + 1)^2; laplace(u) = {source}; u = exp(-1) on boundary", tol=1e-7
    )
    x, y, z = np.outer([-0.6, 0.48, 0.64], [0, 1e-9, 1e-4, 1e-2, 0.5, 1])
    u = exp(-(x**2) - y**2 - z**2)
    for name, exact in {"u_y": -2 * y * u, "u_xz": 4 * x * z * u, "u_zz": (4 * z**2 - 2) * u}.items():
        assert solved.evaluate(name, x=x + 0.3, y=y, z=z - 1) == pytest.approx(exact, abs=2e-5), name
    assert solved.evaluate("integral(dn(u) on boundary)") == pytest.approx(-8 * pi / np.e, rel=1e-5)


def test_a_fit_reads_its_readings_where_they_were_taken(fit):
    angles, radii, t = np.random.default_rng(1).random((3, 30)) * [[2 * pi], [0.9], [0.2]]
    points = {"x": 0.3 + radii * cos(angles), "y": 0 * t, "z": radii * sin(angles) - 1, "t": t + 0.01}
    text = f"unknown D ~ 1; {BALL}; t in [0, 0.21]; u_t = D*laplace(u); u = 1 at t = 0; {COLD}"
    fit(text, "u", points, lambda x, y, z, t, D: quenched_ball(x, y, z, D * t), 0.01, D=0.7)


DISK, SOON = "(x, y) in disk((1, -2), 1); s = (x - 1)^2 + (y + 2)^2", "t in [0, 0.3]"
FLOW = "field u, v, p; U = (u, v); div(U) = 0; dot(U, grad(U)) + grad(p) = laplace(U)/5"
FOLDED = [
    f"{DISK}; {SOON}; u_tt = laplace(u); dn(u) = -u_t on boundary; u = (1 - s)^3 at t = 0; u_t = 0 at t = 0",
    f"{DISK}; {SOON}; u_t + (y + 2)*u_x - (x - 1)*u_y = div((1 + u^2)*grad(u)); {COLD}; u = (1 - s)^3 at t = 0",
    f"{DISK}; {SOON}; complex field u; 1j*u_t = -laplace(u)/20 + abs(u)^2*u; {COLD}; u = (1 - s)^3 at t = 0",
    f"{DISK}; {SOON}; u_t = laplace(u) + (9 if s < 0.25 and t > 0.1 else 0); dn(u) = 0 on boundary; u = 0 at t = 0",
    f"{DISK}; min(-laplace(u) + 8, u + 1) = 0; {COLD}",
    f"(x, y) in disk((0, 0), 1) - disk((0, 0), 0.7) + disk((0, 0), 0.4); {SOON}; u_t = laplace(u)"
    "; dn(u) = 1 - u on boundary; u = 1 - (x^2 + y^2)/99 at t = 0",
    f"{PLATE}; {FLOW}; U = (1 - y^2, 0) at x = 0; dn(U)/5 + (0, y) = p*normal at x = 2; U = 0 elsewhere",
    f"{PLATE}; laplace(laplace(u)) = y; {COLD}; dn(u) = 0 on boundary",
    f"{PLATE}; {SOON}; u_t + y*u_y = 0; u = y*exp(-9*y^2 - (x - 1)^2) at t = 0",
    f"{PLATE}; k = 9 if abs(y) < 0.4 else 1; div(k*grad(u)) = x - 1; dn(u) = -u on boundary",
    f"x in [0, 1] periodic; y in [0, 2]; (2 + cos(2*pi*x))*laplace(u) = y - 1; {COLD}",
]


@pytest.mark.parametrize("text", FOLDED)
def test_the_part_gives_what_the_whole_does(solve, monkeypatch, text):
    part = solve(text, tol=3e-3)
    for module in (mirrors, rotation):
        monkeypatch.setattr(module, "may_fold", lambda _: False)
    whole = solve(text, tol=3e-3)
    assert part.converged and whole.converged
    assert [bool({"mirrors", "rotation"} & each.outcome.fields.arrays().keys()) for each in (part, whole)] == [
        True,
        False,
    ]
    points = places.sample(part.model, Place(), 500, np.random.default_rng(0)).points
    plain = [Jet(field, (0,) * points.shape[1]) for field in range(len(part.model.fields))]
    found, expected = (each.outcome.fields.jets(points, plain) for each in (part, whole))
    assert (np.sqrt(np.mean((found - expected) ** 2, axis=0)) < 6e-3 * expected.std(axis=0)).all()
