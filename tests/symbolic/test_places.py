import math

import numpy as np
import pytest

from symbolic_pinn import IllPosedError, compiler, solution
from symbolic_pinn.geometry import Ball, Box, HalfSpace
from symbolic_pinn.ir.build import build
from symbolic_pinn.symbolic import checks, places
from symbolic_pinn.symbolic.expr import atoms
from symbolic_pinn.symbolic.expr.program import Program
from symbolic_pinn.symbolic.model import Context, Coordinate, Place

PI = math.pi
x, y, t = map(atoms.variable, "xyt")
X, Y, T = Coordinate("x", 0, 2), Coordinate("y", 0, 1), Coordinate("t", 0, 3, role="time")
HOLE, CORE = Ball((0.5, 0.5), 0.1), Ball((1.5, 0.5), 0.25)
LEFT, BOUNDARY = Place(pinned=((0, 0.0),)), Place(boundary=True)


def model(*coordinates, **rest):
    return Context(coordinates=coordinates, **rest)


PLATE = model(X, Y, shape=Box((0, 0), (2, 1)) - HOLE)
LAYERS = model(X, Y, regions=(HalfSpace((1, 0), 1), CORE, HalfSpace((-1, 0), -1) - CORE))
CHANNEL = model(Coordinate("x", 0, 2, periodic=True), Y)

CASES = {
    "interior": (PLATE, Place(), 2 - 0.01 * PI),
    "boundary": (PLATE, BOUNDARY, 6 + 0.2 * PI),
    "named": (PLATE, Place(boundary=True, on=HOLE), 0.2 * PI),
    "half of a hole": (PLATE, Place(boundary=True, on=HOLE, where=y > 0.5), 0.1 * PI),
    "elsewhere": (PLATE, Place(boundary=True, without=(LEFT, Place(boundary=True, on=HOLE))), 5),
    "narrow slot": (PLATE, Place(boundary=True, where=(x > 1) & (x < 1.00001)), 2e-5),
    "far face": (PLATE, Place(boundary=True, where=x >= 2), 1),
    "by normal": (model(X, Y), Place(boundary=True, where=atoms.normal(1) > 0), 2),
    "face": (PLATE, LEFT, 1),
    "plane through a hole": (PLATE, Place(pinned=((0, 0.5),)), 0.8),
    "periodic": (CHANNEL, BOUNDARY, 4),
    "materials": (LAYERS, BOUNDARY, 6),
    "plane in an interface": (LAYERS, Place(pinned=((0, 1.0),)), 1),
    "edge": (model(X, Y, Coordinate("z", 0, 5)), Place(pinned=((0, 0.0), (1, 1.0))), 5),
}


def draw(model, place, n=500):
    return places.sample(model, place, n, np.random.default_rng(0))


@pytest.mark.parametrize("name", CASES)
def test_measures(name):
    problem, place, measure = CASES[name]
    found = draw(problem, place)
    assert len(found.points) == 500
    assert found.weights.sum() == pytest.approx(measure, rel=0.02)
    assert places.selects(problem, place, found.points).all() and places.contains(problem, found.points).all()
    assert places.spatial_rule(problem, place, 10, pieces=2).weights.sum() == pytest.approx(measure, rel=1e-10)


@pytest.mark.parametrize(
    "place",
    [
        Place(pinned=((0, 3.0),)),
        Place(pinned=((0, 0.5), (1, 0.5))),
        Place(boundary=True, on=CORE),
        Place(boundary=True, where=y > 2),
        Place(boundary=True, where=(x > 1) & (x < 1.1) & (y > 0.4) & (y < 0.5)),
        Place(boundary=True, without=(BOUNDARY,)),
    ],
)
def test_places_that_select_nothing(place):
    assert draw(PLATE, place).points.shape == (0, 2)


def test_pinned_places_have_outward_normals():
    assert (draw(PLATE, LEFT).normals == (-1, 0)).all()
    assert np.allclose(draw(PLATE, Place(pinned=((0, 0.6), (1, 0.5)))).normals, [(-1, 0)])
    assert draw(PLATE, Place(pinned=((0, 1.0),))).normals is None


def test_the_ends_of_a_rod_are_spread_over_time():
    found = draw(model(T, X), BOUNDARY, 100)
    assert found.weights.sum() == pytest.approx(6)
    for end, normal in (0, -1), (2, 1):
        here = found.take(found.points[:, 1] == end)
        assert (here.normals == (0, normal)).all()
        assert np.diff(np.sort(here.points[:, 0]), prepend=0, append=3).max() < 0.07


def test_space_and_time_are_even_together():
    found = draw(model(X, Y, T, shape=PLATE.shape), Place(where=t > 1), 2000)
    assert found.weights @ found.points[:, 1:].prod(axis=1) == pytest.approx(2 * (2 - 0.01 * PI), rel=2e-3)


def test_time_alone():
    assert draw(model(T), Place(pinned=((0, 3.0),))).points.tolist() == [[3]]
    assert draw(model(T), Place()).weights.sum() == pytest.approx(3)
    assert len(draw(model(T), BOUNDARY).points) == 0


def test_a_bare_equation_has_no_limits():
    bare = model(Coordinate("x"), Coordinate("t", role="time"))
    assert np.isfinite(draw(bare, Place()).points).all()
    assert (draw(bare, Place(pinned=((0, 7.0),))).points[:, 0] == 7).all()
    assert places.contains(bare, np.array([[1e9, -5], [np.nan, 0]])).tolist() == [True, False]


def test_interfaces():
    (*first, plane), (*second, circle) = places.sample_interfaces(LAYERS, 200, np.random.default_rng(0))
    assert (first, second) == ([0, 2], [1, 2])
    assert (plane.normals == (1, 0)).all() and plane.weights.sum() == pytest.approx(1)
    assert np.allclose(circle.normals, (circle.points - CORE.centre) / 0.25)


def test_rules_respect_regions():
    found = places.spatial_rule(LAYERS, Place(), 10)
    areas = np.bincount(places.region_of(LAYERS, found.points), found.weights)
    assert areas == pytest.approx([1, PI / 16, 1 - PI / 16], rel=1e-12)


@pytest.mark.parametrize(
    ("domain", "measure"),
    [
        ("r in [0, 2]\nspherical r", 1),
        ("r in [1, 2]\nspherical r", 2),
        ("z in [0, 3]\nr in [0, 2]\ncylindrical r, z", 7),
        ("r in [0, 2]\ntheta in [0, pi]\nspherical r, theta", PI),
    ],
)
def test_a_centre_an_axis_and_a_pole_are_not_boundary(domain, measure):
    problem = compiler.compile_model(f"{domain}\nlaplace(u) = 1\nu = 0 on boundary")
    assert places.spatial_rule(problem, BOUNDARY, 4).weights.sum() == pytest.approx(measure)
    assert (draw(problem, BOUNDARY).points[:, [c.name for c in problem.coordinates].index("r")] > 0).all()


def place_of(domain, text):
    problem = compiler.compile_model(f"{domain}\nlaplace(u) = 1\nu = 0 {text}")
    return problem, (*problem.equations, *problem.conditions)[-1].place


DISK, CUBE = "(x, y) in disk((0, 0), 1)", "x in [0, 1]\ny in [0, 1]\nz in [0, 1]"


@pytest.mark.parametrize(
    ("domain", "text", "measure"),
    [
        (DISK, "on boundary where abs(atan2(y, x) - 1) < 1e-6", 2e-6),
        (DISK, "on boundary where x + y > sqrt(2)*cos(1e-3)", 2e-3),
        (DISK, "on boundary where y > cos(1e-3)", 2e-3),
        (DISK, "on boundary where inside(disk((0.6, 0.8), 1e-5))", 2e-5),
        (DISK + "\nfield u", "where (x - 0.3)^2 + (y - 0.1)^2 < 1e-12", PI * 1e-12),
        (DISK + "\nfield u", "where abs(x - 0.3) < 1e-6 and abs(y) < 1e-5", 4e-11),
        (DISK + "\nfield u", "where x + y < 0", PI / 2),
        (CUBE, "at z = 1 where (x - 0.3)^2 + (y - 0.6)^2 < 1e-8", PI * 1e-8),
        (CUBE, "on boundary where (x - 0.3)^2 + (y - 0.6)^2 + z^2 < 1e-8", PI * 1e-8),
    ],
)
def test_a_narrow_or_slanted_part_is_sampled_and_measured(domain, text, measure):
    problem, place = place_of(domain, text)
    found = draw(problem, place, 200)
    assert len(found.points) >= 200 and places.selects(problem, place, found.points).all()
    assert found.weights.sum() == pytest.approx(measure, rel=0.1)
    assert places.spatial_rule(problem, place, 10).weights.sum() == pytest.approx(measure, rel=1e-5)


def test_samples_keep_to_a_box():
    box = np.array([[0.3, 0.1, 1], [0.31, 0.9, 2]])
    found = places.sample(model(X, Y, T), Place(where=y > 0.5), 100, np.random.default_rng(0), box)
    assert ((found.points >= [0.3, 0.5, 1]) & (found.points <= box[1])).all()
    assert found.weights.sum() == pytest.approx(0.004)


@pytest.mark.parametrize("domain", [DISK, "x in [-1, 1]\ny in [0, 1]"])
def test_a_narrow_gap_between_conditions_is_refused(domain):
    text = domain + "\nlaplace(u) = 1\nu = 0 on boundary where x < 0.3\nu = 1 on boundary where x > {}"
    checks.check(compiler.compile_model(text.format(0.3 + 1e-9)))
    with pytest.raises(IllPosedError, match="near x = 0.30"):
        checks.check(compiler.compile_model(text.format(0.301)))


def test_integrals_of_a_solution_see_narrow_and_moving_parts():
    text = "x in [0, 1]\ny in [0, 1]\nt in [0, 1]\nu_t = laplace(u)\nu = x + y at t = 0\nu = x + y on boundary"
    found = solution.solve(compiler.compile_model(text))
    for expr, value in {
        "integral(u*exp(-((x - 0.3)^2 + (y - 0.6)^2)/1e-10))": 0.9 * PI * 1e-10,
        "integral(u if (x - 0.3)^2 + (y - 0.6)^2 < 1e-10 else 0)": 0.9 * PI * 1e-10,
        "mean(u where (x - 0.3)^2 + (y - t)^2 < 1e-8)": np.array([0.5, 1]),
        "integral(1 where x < t)": np.array([0.2, 0.7]),
    }.items():
        np.testing.assert_allclose(found.evaluate(expr, t=[0.2, 0.7]), value, rtol=1e-5)


def test_an_integral_over_a_part_that_moves_holds_its_test_in_the_integrand():
    text = (
        "x in [0, 1]\nt in [0, 1]\nu_t = u_xx + integral(u where x < t and x > 0.1)\nu = 0 on boundary\nu = 0 at t = 0"
    )
    (term,) = build(compiler.compile_model(text)).nonlocal_terms
    assert term.place.where.free_symbols == {x}
    assert Program([term.operand])({x: np.array([0.2, 0.4]), t: 0.3, atoms.Jet(0, (0, 0)).symbol: 2.0})[0].tolist() == [
        2,
        0,
    ]
