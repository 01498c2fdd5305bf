import pytest
import sympy

from symbolic_pinn.compiler import compile_model, quantity
from symbolic_pinn.errors import CompileError, GeometryError
from symbolic_pinn.geometry import Ball, Box, Cylinder, Ellipse, Polygon
from symbolic_pinn.symbolic.expr.atoms import Jet, integral, normal, variable
from symbolic_pinn.symbolic.model import Place

ROD = "x in [0, 2]; t in [0, 1]; L = 2; u_t = u_xx\n"
PLATE = "x in [0, 1]; y in [0, 1]; laplace(u) = 0\n"
HOLED = "hole = disk((0, 0), 0.5); (x, y) in box((-1, -1), (1, 1)) - hole; laplace(u) = 0\n"
u, u_x, u_y = (Jet(0, orders).symbol for orders in [(0, 0), (1, 0), (0, 1)])
x, y = variable("x"), variable("y")


@pytest.mark.parametrize(
    ("text", "residual", "pinned", "group"),
    [
        ("u = x at t = 0", u - x, ((1, 0),), "initial"),
        ("u(x, 0) = x", u - x, ((1, 0),), "initial"),
        ("u = 1 on x = L", u - 1, ((0, 2),), "boundary"),
        ("u(L, t) = 1", u - 1, ((0, 2),), "boundary"),
        ("u = 1 at x = 2.0000000000000004", u - 1, ((0, 2),), "boundary"),
        ("u_x(1, t) = u(1, t)", u_x - u, ((0, 1),), "boundary"),
        ("u = 0 at t = 1, x = 0.5", u, ((0, 0.5), (1, 1)), "initial"),
        ("u(0, t) = 0 at t = 1", u, ((0, 0), (1, 1)), "initial"),
        ("dn(u) = 3 at x = 0", -u_x - 3, ((0, 0),), "boundary"),
        ("dn(u) = 3 at x = L", u_x - 3, ((0, 2),), "boundary"),
        ("u(0, t) = 2*u(L, t)", u - 2 * Jet(0, (0, 0), ((0, 2.0),)).symbol, ((0, 0),), "boundary"),
        ("u = 2*u(L, t) at x = 0", u - 2 * Jet(0, (0, 0), ((0, 2.0),)).symbol, ((0, 0),), "boundary"),
    ],
)
def test_conditions_on_faces_and_points(text, residual, pinned, group):
    (term,) = compile_model(ROD + text).conditions
    assert (term.residual, term.place.pinned, term.group, term.place.boundary) == (residual, pinned, group, False)


def test_conditions_on_shapes():
    model = compile_model(
        HOLED + "dn(u) = 1 on hole where y > 0; u = 0 at x = 1; u = 2 at x = 1, y = 1; u = 1 elsewhere"
    )
    flux, face, _, rest = model.conditions
    assert model.shape == Box((-1, -1), (1, 1)) - Ball((0, 0), 0.5)
    assert flux.residual == normal(0) * u_x + normal(1) * u_y - 1
    assert (flux.place.boundary, flux.place.on, flux.place.where) == (True, Ball((0, 0), 0.5), y > 0)
    assert rest.place.boundary and rest.place.without == (flux.place, face.place)


def test_elsewhere_leaves_out_only_conditions_on_its_own_fields():
    model = compile_model(PLATE + "laplace(v) = 0; v = 0 at x = 0; u = 0 at y = 0; u = 1 elsewhere")
    assert [place.pinned for place in model.conditions[-1].place.without] == [((1, 0),)]


def test_the_normal_of_a_face_inside_the_bounds():
    corner = "(x, y) in polygon((-1, -1), (0, -1), (0, 0), (1, 0), (1, 1), (-1, 1)); laplace(u) = 0\n"
    assert [t.residual for t in compile_model(corner + "dn(u) = 0 at x = 0; dn(u) = 0 at y = 0").conditions] == [
        u_x,
        -u_y,
    ]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("(x, y) in ellipse((0, 1), (2, 3))", Ellipse((0, 1), (2, 3))),
        ("(x, y) in polygon((0, 0), (1, 0), (0, 1))", Polygon(((0, 0), (1, 0), (0, 1)))),
        ("(x, y, z) in cylinder((0, 0, 0), (0, 0, 2), 1)", Cylinder((0, 0, 0), (0, 0, 2), 1)),
        ("(x, y) in disk((0, 0), 1); z in [0, 2]", Cylinder((0, 0, 0), (0, 0, 2), 1)),
        ("hole(a) = disk((a, 0), 1); (x, y) in hole(0) + hole(1)", Ball((0, 0), 1) + Ball((1, 0), 1)),
        ("(x, y, z) in ball((0, 0, 0), 1) & box((0, 0, 0), (2, 2, 2))", Ball((0, 0, 0), 1) & Box((0, 0, 0), (2, 2, 2))),
        ("(x, y) in box((0, 0), (1, 2))", None),
    ],
)
def test_shapes(text, shape):
    assert compile_model(text + "; laplace(u) = 0").shape == shape


def test_a_shape_drawn_out_along_an_interval_names_its_wall_but_not_the_ends():
    model = compile_model("pipe = disk((0, 0), 1); (x, y) in pipe; z in [0, 2]; laplace(u) = 0; u = 0 on pipe")
    assert model.conditions[0].place.on.touches([[1, 0, 1], [0, 0, 0], [0, 0, 2]]).tolist() == [True, False, False]


def test_a_vector_line_is_one_term_for_each_component():
    model = compile_model("x in [0, 1]; y in [0, 1]; U = (u, v); m: laplace(U) = 0; U = (1, 0) at y = 1; U(x, 0) = 0")
    assert [term.label for term in model.equations] == ["m", "m"]
    assert [term.place.pinned for term in model.conditions] == [((1, 1),)] * 2 + [((1, 0),)] * 2
    assert model.vectors == {"U": (0, 1)}


def test_fields_of_fewer_coordinates():
    model = compile_model("x in [0, 2]; t in [0, 1]; field u, T(t); u_t = u_xx; T' = -u_x(0, t); u(0, t) = T; T(0) = 1")
    assert model.equations[1].residual == Jet(1, (0, 1)).symbol + Jet(0, (1, 0), ((0, 0.0),)).symbol
    assert [(term.place.pinned, term.group) for term in model.conditions] == [
        (((0, 0),), "boundary"),
        (((1, 0),), "initial"),
    ]


def test_a_mean_is_a_condition_on_a_quotient_of_integrals():
    model = compile_model(PLATE + "mean(u) = 3; unused = integral(u^2)")
    (term,) = model.conditions
    index = [one.integrand for one in model.integrals].index(u)
    assert (term.residual, term.place) == (integral(index) / integral(1 - index) - 3, Place())
    assert model.integrals[1 - index].integrand == 1


def test_integrals_over_parts_of_space():
    (flow,) = quantity(compile_model(HOLED), "integral(dn(u) on hole)").integrals
    assert (flow.integrand, flow.place.on) == (normal(0) * u_x + normal(1) * u_y, Ball((0, 0), 0.5))
    (face,) = quantity(compile_model(PLATE), "integral(dn(u) at x = 0 where y < 0.5)").integrals
    assert (face.integrand, face.place.pinned, face.place.where) == (-u_x, ((0, 0),), y < sympy.S.Half)


def test_the_rate_of_an_integral_is_the_integral_of_the_rate():
    found = quantity(compile_model(ROD), "(diff(integral(u^2), t), integral(u)_x)")
    assert found.components == (integral(0), 0)
    assert found.integrals[0].integrand == 2 * u * Jet(0, (0, 1)).symbol


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ROD + "u(t, 0) = 0", "neither"),
        (ROD + "u(3, t) = 0", "outside"),
        (ROD + "u(0, t) = u(3, t)", "outside"),
        (ROD + "u = 0 at t = -1", "outside"),
        (ROD + "u = 0 at x = a", "depends on `a`"),
        (ROD + "u(a, t) = 0; unknown a", "known number"),
        (ROD + "u = 0 at x = t", "known number"),
        (ROD + "u = 0 at x = 0, x = 2", "twice"),
        (ROD + "u = 0 at y = 0", "not a coordinate"),
        (ROD + "u(0, t) = 0 at x = 2", "two places"),
        (ROD + "u(0, t) = u(x, 0)", "different coordinates"),
        (ROD + "dn(u) = 0 at x = 1", "only on the boundary"),
        (ROD + "dn(u) = 0 at t = 0", "only on the boundary"),
        (ROD + "x = 1 at t = 0", "nothing about a field"),
        (ROD + "u = 0 on boundary where u > 0", "only on the coordinates"),
        (ROD + "u = 0 on wall", "no shape `wall`"),
        (ROD + "integral(u, x) = 1", "1 argument"),
        (PLATE + "dn(u) = 0 at x = 0, y = 0", "corner"),
        (PLATE + "u = 0 on ball((0, 0, 0), 1)", "3 dimensions"),
        (HOLED + "a = hole - hole & hole", "two readings"),
        ("t in [0, 1]; y' = y(1 - y/K)", "product"),
        ("t in [0, 1]; y' = y(1 - y)", "neither"),
        ("t in [0, 1]; y' = y; y = 1 on boundary", "no boundary"),
        ("t in [0, 1]; y' = integral(y)", "over space"),
        ("(x, y) in disk((0, 0), R); laplace(u) = 0", "depends on `R`"),
        ("(x, t) in disk((0, 0), 1); u_t = u_xx", "time"),
        ("(x, y) in disk(0, 1); laplace(u) = 0", "wrong size"),
    ],
)
def test_places_without_one_reading_are_refused(text, words):
    with pytest.raises(CompileError, match=words) as caught:
        compile_model(text)
    assert caught.value.span


def test_an_empty_domain_is_refused_at_its_line():
    with pytest.raises(GeometryError, match="<text>:1:"):
        compile_model("(x, y) in disk((0, 0), 1) - disk((0, 0), 2); laplace(u) = 0")
