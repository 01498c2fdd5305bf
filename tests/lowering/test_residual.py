import math

import numpy as np
import pytest
import torch
from torch import nn

import symbolic_pinn as spn
from symbolic_pinn.errors import NonFiniteError, UsageError
from symbolic_pinn.lowering.lowered import Lowered
from symbolic_pinn.networks.field import perceptron
from symbolic_pinn.symbolic import places, tables
from symbolic_pinn.symbolic.expr import program
from symbolic_pinn.symbolic.expr.atoms import REGION

PI = math.pi


def points(axes, count=32):
    return 0.1 + 0.8 * torch.rand(count, axes, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def standalone(problem):
    names = {}
    exec(problem.torch_source(), names)
    return names["residual"]


def taylor_green(p):
    x, y, t = p.unbind(1)
    decay = torch.exp(-0.2 * t)
    return torch.stack(
        [-x.cos() * y.sin() * decay, x.sin() * y.cos() * decay, -((2 * x).cos() + (2 * y).cos()) * decay**2 / 4], 1
    )


CLOSED_FORMS = [
    ("u_t = 0.1*laplace(u)", "x t", lambda p: torch.sin(PI * p[:, 0]) * torch.exp(-0.1 * PI**2 * p[:, 1])),
    ("u_t + 6*u*u_x + u_xxx = 0", "x t", lambda p: 2 / torch.cosh(p[:, 0] - 4 * p[:, 1]) ** 2),
    ("laplace(laplace(u)) = 4*u", "x y", lambda p: p[:, 0].sin() * p[:, 1].sin()),
    ("y'' + 2*y' + 5*y = 0", "t", lambda p: torch.exp(-p) * torch.cos(2 * p)),
    ("u_xx = u(0, t)", "x t", lambda p: p[:, 1] * (1 + p[:, 0] ** 2 / 2)),
    ("field u, v, p\nU = (u, v)\nU_t + dot(U, grad(U)) + grad(p) = 0.1*laplace(U)\ndiv(U) = 0", "x y t", taylor_green),
]


@pytest.mark.parametrize(("text", "coordinates", "exact"), CLOSED_FORMS)
def test_closed_forms_give_round_off_and_wrong_ones_do_not(text, coordinates, exact):
    pde = spn.compile(text, coordinates=coordinates)
    at = points(len(pde.coordinates))
    for residual in (pde.residual, standalone(pde)):
        assert residual(exact, at).abs().max() < 1e-12
        assert residual(lambda p: exact(1.1 * p + 0.1 * p**2), at).abs().max() > 1e-2


def test_a_complex_network_gives_the_two_real_fields():
    pde = spn.compile("complex field h\n1j*h_t + 0.5*h_xx + abs(h)^2*h = 0")
    assert pde.residual(lambda x, t: torch.exp(0.5j * t) / torch.cosh(x), points(2)).abs().max() < 1e-13


@pytest.mark.parametrize(
    ("text", "coordinates", "channels"),
    [
        ("u_t = 0.1*laplace(u)", "x y z t", 5),
        ("u_t = kappa*laplace(u)", "x y z t", 6),
        ("u_xx + x*u_yy = 0", "x y", 5),
        ("u_xx*u_yy = u_xy^2 + 1", "x y", 6),
        ("u_xx + u_yy + sin(u_yy) = 0", "x y", 5),
        ("(1 + u^2)*(u_xx + 3*u_yy) - 2*u_xx - 6*u_yy = 1", "x y", 4),
        ("u_t = laplace(u) + v\nv_t = laplace(v) + u_yy", "x y t", 6),
    ],
)
def test_sums_of_top_derivatives_share_a_channel_and_change_nothing(text, coordinates, channels):
    pde = spn.compile(text, coordinates=coordinates)
    lowered = Lowered(pde.model, [term.residual for term in pde.model.equations])
    assert len(lowered.reads[0].plan.channels) == channels
    net, at = perceptron([len(pde.coordinates), 8, 8, len(pde.fields)], "tanh", 0), points(len(pde.coordinates))
    torch.testing.assert_close(pde.residual(net, at), standalone(pde)(net, at), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    "expression",
    [
        "sqrt(2)*x + max(x, 0.5) - min(x, 0.3, x^2)",
        "heaviside(x - 0.5) + sech(1000*x) + erfc(x) + erf(x) + sign(x - 0.4)",
        "atan2(x, 2) + asin(x) + acos(x) + atan(x) + log10(x) + 2^x + x^(-1.5) - (-x)^3",
        "tan(x) + sinh(x) - cosh(x)*tanh(x) + abs(x - 0.5) - 1/(1 - x)",
        "1 if x < 0.3 else (x^2 if 0.3 < x < 0.6 and not x > 0.5 or x > 0.8 else -2)",
    ],
)
def test_functions_agree_with_numpy(expression):
    pde, at = spn.compile(f"u_x = {expression}"), points(1)
    source = pde.model.equations[0].residual
    values = {symbol: at[:, 0].numpy() if symbol.name == "x" else 0.0 for symbol in source.free_symbols}
    values |= {REGION: places.region_of(pde.model, at.numpy())}
    expected = torch.as_tensor(program.Program([source])(values)[0])
    torch.testing.assert_close(pde.residual(lambda p: 0 * p, at)[:, 0], expected)


def test_a_branch_that_is_not_taken_cannot_spoil_the_gradient():
    pde = spn.compile("y' = (k*sqrt(y) + log(y) if y > 0 else y)")
    slope, at = torch.tensor(1.0, dtype=torch.float64, requires_grad=True), points(1) - 0.5
    pde.residual(lambda t: slope * t, at).square().sum().backward()
    standalone(pde)(lambda t: slope * t, at).square().sum().backward()
    assert slope.grad.isfinite() and next(pde.parameters()).grad.isfinite()


def test_the_second_derivative_of_something_linear_is_zero():
    for net in (lambda p: 3 * p[:, 0], lambda p: torch.ones(len(p)), nn.Linear(2, 1)):
        assert not spn.compile("u_xxx + u_yy = 0").residual(net, points(2)).any()


def test_arguments_and_columns_are_matched_by_name():
    pde, (x, t) = spn.compile("u_t = 2*u_x"), points(2).unbind(1)
    assert pde.residual(lambda t, x: torch.sin(x + 2 * t), {"t": t[:, None], "x": x.numpy()}).abs().max() < 1e-14
    assert pde.residual(lambda a, b: torch.sin(a + 2 * b), {"x": x, "t": 0.1}).abs().max() < 1e-14


def test_results_follow_the_points_and_the_gradient_mode():
    pde, net = spn.compile("u_t = kappa*u_xx"), nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
    for each in (net, lambda p: net(p.float())):
        assert pde.residual(each, points(2)).dtype == torch.float64
        with torch.no_grad():
            quiet = pde.residual(each, points(2).float())
        assert quiet.dtype == torch.float32 and not quiet.requires_grad
        torch.testing.assert_close(quiet, pde(each, points(2).float()))


@pytest.mark.parametrize(
    ("at", "message"),
    [
        (torch.rand(4, 3), "coordinates="),
        ({"x": torch.rand(4)}, "one column for each"),
        ([1, 2], "a list"),
        ({"x": torch.rand(4), "t": torch.rand(5)}, "differ in length"),
    ],
)
def test_points_of_the_wrong_form_are_refused(at, message):
    with pytest.raises(UsageError, match=message):
        spn.compile("u_t = u_xx").residual(lambda p: p[:, 0], at)


def test_a_value_that_is_not_finite_names_its_equation_subexpression_and_point():
    pde = spn.compile("a' = b\nb' = 1 + a*sqrt(b - 2)")
    with pytest.raises(NonFiniteError, match=r"sqrt\(b - 2\) is undefined at t = 1\.5") as raised:
        pde.residual(lambda t: (t, t), torch.tensor([3.0, 1.5]))
    assert raised.value.span.line == 2
    with pytest.raises(NonFiniteError, match="the network itself"):
        pde.residual(lambda t: (t / 0, t), torch.tensor([3.0]))


def test_an_equation_holds_only_where_it_says():
    pde = spn.compile("t in [0, 1]\ny' = 1 where t < 0.5\ny' = 3 where t >= 0.5")
    assert pde.residual(lambda t: 0 * t, torch.tensor([0.2, 0.7])).tolist() == [[-1, 0], [0, -3]]


def test_integrals_are_taken_at_each_point_s_time():
    pde = spn.compile("x in [0, 2]\nt in [0, 1]\nu_t = integral(u) - mean(u_x)")
    x, t = points(2).unbind(1)
    torch.testing.assert_close(pde.residual(lambda x, t: x**2 * t, points(2))[:, 0], x**2 - 8 * t / 3 + 2 * t)


@pytest.mark.parametrize("kind", ["", ", linear", ", step"])
def test_tables_and_their_slopes_equal_the_array_version(tmp_path, kind):
    (tmp_path / "f.csv").write_text("s,f\n0,1\n0.3,2\n0.5,0\n1,4\n")
    slope = "" if "step" in kind else "+ diff(f(t), t)"
    (tmp_path / "p.pde").write_text(f't in [0, 1]\nf(t) = table("f.csv", "s", "f"{kind})\ny\' = f(t) {slope}')
    pde, at = spn.compile_file(tmp_path / "p.pde"), points(1)
    table = tables.table_function(pde.model.functions[0])
    expected = -table([0], at.numpy()) - (table([1], at.numpy()) if slope else 0)
    for residual in (pde.residual, standalone(pde)):
        np.testing.assert_allclose(residual(lambda t: 0 * t, at).detach(), expected, atol=1e-13)


def test_a_user_s_functions_are_differentiated_and_trained():
    closure = nn.Linear(2, 1)
    pde = spn.compile("u_t = (k(u)*u_x)_x + s(x, t)", functions={"k": lambda u: u**2, "s": closure})
    x, t = (at := points(2).float()).unbind(1)
    residual = pde.residual(lambda x, t: x + t, at)[:, 0]
    torch.testing.assert_close(residual, 1 - 2 * (x + t) - closure(at)[:, 0])
    assert [id(p) for p in pde.parameters()] == [id(p) for p in closure.parameters()]


def test_users_names_cannot_take_over_the_generated_code():
    pde = spn.compile(
        "unknown torch ~ 2\nunknown lambda ~ 3\nunknown len ~ 5\nfield net\nnet_t = torch*net + lambda*len"
    )
    assert standalone(pde)(lambda t: t, torch.ones(2, 1)).tolist() == [[-16], [-16]]
