"""Families without readings, against closed forms."""

import numpy as np
import pytest
import torch
from numpy import cos, exp, pi, sin

from symbolic_pinn import compiler, solution
from symbolic_pinn.errors import ConvergenceWarning, IllPosedError, UsageError
from symbolic_pinn.ir.build import build
from symbolic_pinn.solver import solve
from symbolic_pinn.solver.family.members import MemberSolver
from symbolic_pinn.solver.family.sparse_grid import SparseGrid
from symbolic_pinn.solver.result import SolveOptions

HEAT = "parameter k in {}; x in [0, 1]; t in [0, 1]; u_t = k*u_xx; u = sin(pi*x) at t = 0; u = 0 on boundary"


def uniform(*ranges):
    return [np.random.default_rng(seed).uniform(*ends, 200) for seed, ends in enumerate(ranges)]


@pytest.mark.parametrize("logarithmic", [False, True])
def test_a_sparse_grid_holds_its_polynomials_and_their_derivatives(logarithmic):
    levels = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
    grid = SparseGrid(np.array([0.5, -1.0]), np.array([40.0, 2.0]), np.array([logarithmic, False]), levels)
    nodes, (a, b) = np.array([grid.position(node) for node in grid.nodes]).T, uniform((0.5, 40), (-1, 2))
    s = np.log(nodes[0]) if logarithmic else nodes[0]
    values, points = s**2 * nodes[1] ** 2 + nodes[1] ** 4, np.column_stack([a, b])
    curvature = 2 * (1 - np.log(a)) / a**2 if logarithmic else 2
    assert np.allclose(grid.weights(points, (2, 1)) @ values, curvature * 2 * b)


def test_a_range_gives_values_sensitivities_integrals_and_a_module(solved, tmp_path):
    solved(HEAT.format("[0.05, 0.5]")).save(tmp_path / "a.safetensors")
    result, (k, x, t) = solution.load(tmp_path / "a.safetensors"), uniform((0.05, 0.5), (0, 1), (0, 1))
    exact = sin(pi * x) * exp(-k * pi**2 * t)
    assert np.allclose(result.evaluate("u", k=k, x=x, t=t), exact, atol=1e-5)
    assert np.allclose(result.evaluate("diff(integral(u), k)", k=0.2, t=0.5), -pi * exp(-0.1 * pi**2), rtol=1e-4)
    points = torch.tensor(np.column_stack([k, x, t]), requires_grad=True)
    (slopes,) = torch.autograd.grad(result.module()(points).sum(), points)
    assert np.allclose(slopes[:, 0], -(pi**2) * t * exact, atol=1e-3)


def test_three_ranges_of_which_one_spans_decades(solved):
    text = "parameter a in [0.5, 2]; t in [0, 3]; parameter k in [0.01, 10]; parameter w in [0, 2]"
    result = solved(text + "; y' = -k*y + cos(w*t); y(0) = a", tol=1e-3)
    a, t, decades, w = uniform((0.5, 2), (0, 3), (-2, 1), (0, 2))
    k = 10**decades
    exact = (k * cos(w * t) + w * sin(w * t) - k * exp(-k * t)) / (k**2 + w**2) + a * exp(-k * t)
    assert abs(result.evaluate("y", a=a, t=t, k=k, w=w) - exact).max() < 1e-3 * exact.std()


def test_a_kink_in_the_parameter_is_resolved(solved):
    result, (t, k) = (
        solved("t in [0, 1]; parameter k in [-1, 2]; y' = -abs(k)*y; y(0) = 1"),
        uniform((0, 1), (-0.1, 0.1)),
    )
    assert abs(result.evaluate("y", t=t, k=k) - exp(-abs(k) * t)).max() < 1e-5


def test_a_dependence_that_vanishes_at_the_first_nodes_is_found(solved):
    result = solved("t in [0, 1]; parameter a in [-1, 1]; parameter b in [-1, 1]; y' = 1 + a*b*(1 - a^2); y(0) = 0")
    assert np.isclose(result.evaluate("y", t=1, a=0.5, b=1), 1.375)


def test_a_jump_that_a_field_sets_is_located_and_does_not_converge():
    model = compiler.compile_model(
        "t in [0, 1]; parameter k in [0, 1]; y' = -(1 if z < 0.3 else 2)*y; z' = 0; y(0) = 1; z(0) = k"
    )
    with pytest.warns(ConvergenceWarning, match=r"near k = 0\.(3|29999)"):
        assert not solution.solve(model).converged


def test_listed_values_move_shapes_interfaces_and_loads(solved):
    disc = solved("parameter R in {0.5, 2}; (x, y) in disk((0, 0), R); -laplace(u) = 1; u = 0 on boundary")
    assert np.allclose(disc.evaluate("integral(u)", R=[2, 0.5]), pi / 8 * np.array([2, 0.5]) ** 4)
    with pytest.raises(UsageError, match="outside the domain"):
        disc.evaluate("u", R=0.5, x=1, y=0)
    a, rod = np.array([0.25, 0.5]), "x in [0, 1]; parameter a in {0.25, 0.5}; u(0) = 0; "
    layers = solved(rod + "k = 1 if x < a else 4; (k*u_x)_x = 0; u(1) = 1")
    assert np.allclose(layers.evaluate("k*u_x", x=0.4, a=a), 1 / (a + (1 - a) / 4))
    assert np.allclose(solved(rod + "-u'' = delta(x - a); u(1) = 0").evaluate("u", x=a, a=a), a * (1 - a))


def test_words_pick_coefficients_and_conditions(solved):
    result = solved("""x in [0, 1]; parameter end in {"held", "free"}; parameter q in [1, 2]
        -u'' = q*(2 if end is "held" else 1); u(0) = 0; u = 0 at x = 1, end = "held"
        u' = 0 at x = 1 where end is not "held" """)
    assert np.allclose(result.evaluate("u", x=0.5, q=1.5, end=["free", "held"]), [1.5 * 3 / 8, 1.5 / 4])
    with pytest.raises(UsageError, match="'loose' is not a listed value"):
        result.evaluate("u", x=0.5, q=1.5, end="loose")


def test_a_value_of_zero_may_change_the_equation(solved, either_way):
    result = solved("t in [0, 1]; parameter n in {0, 1, 2}; y' = -y^n; y(0) = 1")
    assert np.allclose(result.evaluate("y", t=1, n=[0, 1, 2]), [0, exp(-1), 0.5], atol=1e-6)


def test_spare_conditions_fix_each_members_own_unknown(solved):
    text = "x in [0, 1]; parameter top in {1, 2}; -u'' = q; u = 0 on boundary; u(0.5) = top"
    assert np.allclose(solved(text + "; unknown q(top)").evaluate("q", top=[1, 2]), [8, 16])
    with pytest.raises(IllPosedError, match=r"unknown q\(top\)"):
        solved(text)


def test_impulses_act_at_the_start_at_the_end_and_before_their_readings(either_way, tmp_path):
    (tmp_path / "d.csv").write_text("who,t,dose\n1,0,2\n1,12,4\n1,12,2\n1,24,6\n1,30,9\n2,5,8\n2,7,\n")
    text = """t in [0, 24]; parameter who in {1, 2, 3}; given(t, who) = table("d.csv", "t", "who", "dose", impulse)
        C' = -0.1*C + given/2; C(0) = 1"""
    result, fade = solution.solve(compiler.compile_model(text, folder=tmp_path)), exp(-1.2)
    assert np.allclose(result.evaluate("C", who=1, t=[0, 12, 24]), [2, 2 * fade + 3, 2 * fade**2 + 3 * fade + 3])
    assert np.allclose(result.evaluate("C", who=[2, 3], t=5), [exp(-0.5) + 4, exp(-0.5)])


def test_resuming_solves_only_what_is_missing(solved, tmp_path, monkeypatch):
    text, path, calls, solve_member = HEAT.format("{0.1, 0.2, 0.3}"), tmp_path / "a.safetensors", [], MemberSolver.solve

    def interrupted(self, values, *rest):
        calls.append(values)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return solve_member(self, values, *rest)

    monkeypatch.setattr(MemberSolver, "solve", interrupted)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        first = solution.solve(compiler.compile_model(text), checkpoint=path)
    assert np.isnan(first.evaluate("u", x=0.5, t=1, k=[0.1, 0.2, 0.3])).tolist() == [False, False, True]
    resumed = solved(text, checkpoint=path, resume=True)
    assert calls[3:] == [(0.3,)] and np.isclose(resumed.evaluate("u", x=0.5, t=1, k=0.3), exp(-0.3 * pi**2), atol=1e-5)


@pytest.mark.parametrize(("count", "method"), [(3, "spectral"), (4, "network")])
def test_many_ranges_go_to_a_network(count, method):
    lines = "".join(f"parameter p{i} in [0, 1]; " for i in range(count))
    model = compiler.compile_model(lines + "t in [0, 1]; y' = -p0*y; y(0) = 1")
    assert solve._method(build(model), SolveOptions()) == method


@pytest.mark.parametrize(
    ("rate", "exact"),
    [
        ("5*exp(-((w - 37.3)/0.2)^2)", lambda w, t: 5 * exp(-(((w - 37.3) / 0.2) ** 2)) * t),
        ("5*exp(-((w - 0.9)/0.2)^2)", lambda w, t: 5 * exp(-(((w - 0.9) / 0.2) ** 2)) * t),
        ("(3 if 58 < w <= 59.5 else 0)", lambda w, t: 3 * ((w > 58) & (w <= 59.5)) * t),
        ("3/cosh(w - 37 - t)^2", lambda w, t: 3 * (np.tanh(w - 37) - np.tanh(w - 37 - t))),
    ],
)
def test_a_narrow_feature_of_a_range_is_resolved(solved, rate, exact):
    result = solved(f"t in [0, 1]; parameter w in [0, 100]; y' = -(1 + {rate})*y; y(0) = 1", tol=1e-3)
    w, t = np.arange(1001)[:, None] / 10, np.linspace(0, 1, 5)
    assert np.allclose(result.evaluate("y", w=w, t=t), exp(-t - exact(w, t)), atol=2e-3)


def test_a_band_of_the_field_that_few_members_reach_is_resolved(solved):
    text = "t in [0, 1]; parameter a in [0, 100]; (1 + 2/cosh((T - 42)/0.2)^2)*T' = 1; T(0) = a"
    a, levels = np.linspace(38, 46, 81), np.linspace(30, 50, 20001)
    start, enthalpy = (each + 0.4 * np.tanh((each - 42) / 0.2) for each in (a, levels))
    assert np.allclose(solved(text).evaluate("T", a=a, t=1.0), np.interp(start + 1, enthalpy, levels), atol=2e-3)


def test_a_spot_in_the_plane_of_two_ranges_is_resolved(solved):
    ranges, spot = "parameter a in [0, 10]; parameter b in [0, 10]", "exp(-((a - 3.7)^2 + (b - 6.1)^2)/0.09)"
    result, (a, b) = (
        solved(f"t in [0, 1]; {ranges}; y' = 1 + {spot}; y(0) = 0", tol=1e-3),
        uniform((3, 4.4), (5.4, 6.8)),
    )
    assert np.allclose(
        result.evaluate("y", t=1, a=a, b=b), 1 + exp(-((a - 3.7) ** 2 + (b - 6.1) ** 2) / 0.09), atol=2e-3
    )


def test_a_jump_may_lie_on_either_end_of_a_range(solved):
    result = solved("t in [0, 2]; parameter k in [1, 3]; y' = -(floor(k) + (1 if k > 1 else 0))*y; y(0) = 1")
    k = np.array([1, 1.001, 2, 2.999, 3])
    assert np.allclose(result.evaluate("y", t=0.5, k=k), exp(-(np.floor(k) + (k > 1)) / 2), atol=1e-4)
