"""Parameters, experiments and tables of several arguments in the torch loss."""

import numpy as np
import pytest
import torch

import symbolic_pinn as spn


def test_each_experiments_unknown_gets_the_gradient_of_its_own_readings():
    data = {"site": ["b", "a", "b"], "t": [0.0, 0.0, 1.0], "y": [2.0, 1.0, 2 * np.exp(-0.5)]}
    text = (
        """t in [0, 1]; parameter site in {"b", "a"}; unknown k(site) ~ 1; y' = -k*y; y(0) = 2 if site is "b" else 1"""
    )
    problem = spn.compile(text, data=data).double()
    problem.unknowns["k(b)"].value = 0.5

    def net(points):
        return (2 - points[:, 1:]) * torch.exp(-0.5 * points[:, :1])

    problem.loss(net).backward()
    assert abs(problem.unknowns["k(b)"].raw.grad) < 1e-12 < problem.unknowns["k(a)"].raw.grad
    assert problem.error(net)["y"] > 0.1
    problem.unknowns["k(a)"].value = 0.5
    assert problem.loss(net) < 1e-25 and problem.error(net)["y"] < 1e-5


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_doses_act_on_their_own_experiment_only(tmp_path, dtype):
    (tmp_path / "d.csv").write_text("who,t,dose,C\n0.1,0,1,1\n0.1,0.7,2,3\n0.7,0.3,4,4\n0.7,0.6,1,5\n")
    (tmp_path / "a.pde").write_text("""t in [0, 1]; parameter who in values("d.csv", "who")
        given(t, who) = table("d.csv", "t", "who", "dose", impulse); C' = given; C(0) = 0; data "d.csv" """)
    problem = spn.compile_file(tmp_path / "a.pde").to(dtype)

    def net(points, last=1):
        t, first = points[:, :1], points[:, 1:] < 0.4
        return torch.where(first, 1 + 2 * (t >= 0.7), 4 * (t >= 0.3) + last * (t >= 0.6)) + 0 * t

    assert problem.loss(net) < 1e-12 < 1e-4 < problem.loss_terms(lambda points: net(points, 2))["boundary"]


def test_integrals_follow_each_values_shape():
    problem = spn.compile("parameter R in {0.5, 2}; (x, y) in disk((0, 0), R); -laplace(u) = 4; u = 0 on boundary")

    def net(points):
        return points[:, :1] ** 2 - (points[:, 1:] ** 2).sum(1, keepdim=True)

    radii = torch.tensor([2, 0.5]).double()
    assert problem.double().loss(net) < 1e-25
    assert torch.allclose(problem.evaluate(net, "integral(u)", {"R": radii}), torch.pi / 2 * radii**4)


def test_a_table_of_a_field_and_a_coordinate_is_differentiable(tmp_path):
    rows = "".join(f"{x},{u},{(1 + x) * u}\n" for x in (0, 0.4, 1) for u in (-2, 0, 1, 3))
    (tmp_path / "f.csv").write_text("x,u,f\n" + rows)
    (tmp_path / "a.pde").write_text('x in [0, 1]; f(x, u) = table("f.csv", "x", "u", "f"); u_x = diff(f(x, u)^2, x)')
    tabulated, closed = spn.compile_file(tmp_path / "a.pde"), spn.compile("u_x = diff(((1 + x)*u)^2, x)")
    weight, points = torch.tensor(0.7, dtype=torch.float64, requires_grad=True), torch.rand(20, 1, dtype=torch.float64)
    losses = [each.residual(lambda p: torch.sin(weight * p), points).square().sum() for each in (tabulated, closed)]
    assert torch.isclose(*losses) and torch.isclose(*(torch.autograd.grad(loss, weight)[0] for loss in losses))
