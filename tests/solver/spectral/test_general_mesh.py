"""The general mesh in two and three dimensions: its first cuts, its iterative solvers, and its deadline."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import cos, exp, hypot, pi, sin
from scipy.linalg import expm
from scipy.special import jn_zeros, jv

from symbolic_pinn.solver.result import SolveOptions
from symbolic_pinn.solver.spectral.breakpoints import Breakpoints
from symbolic_pinn.solver.spectral.galerkin.discretiser import Discretiser
from symbolic_pinn.solver.spectral.galerkin.geometry import BOUNDARY
from symbolic_pinn.solver.spectral.galerkin.subspace import Subspace
from symbolic_pinn.solver.spectral.galerkin.weak_form import WeakForm
from symbolic_pinn.solver.spectral.linalg import deadline
from symbolic_pinn.solver.spectral.linalg.pencil import BlockPattern, Pencil
from symbolic_pinn.solver.spectral.linalg.split import SplitPencil
from symbolic_pinn.solver.spectral.time.radau import radau
from symbolic_pinn.solver.spectral.time.stage_solvers import Diagonalised

TIME = np.array([0.3])
TRIANGLE = "(x, y) in polygon((0, 0), (1, 0), (0, 1))"  # with no axis as a mirror, and modes in closed form


def first_space(driver):
    return Discretiser(WeakForm(driver.model), Breakpoints(driver.model), 1e-2).first(driver.setting).space


@pytest.mark.parametrize("radius", [0.2, 1e-2, 1e-4])
def test_a_first_mesh_is_graded_towards_a_hole_and_has_all_its_boundary(prepare, radius):
    shape = f"box((0, 0), (3, 2)) - box((2, 1), (3, 2)) - disk((0.7, 0.6), {radius})"
    space = first_space(prepare(f"(x, y) in {shape}; laplace(u) = 1; u = 0 on boundary"))
    low, high = space.elements.mesh.lows, space.elements.mesh.highs
    assert not ((low < (0.7, 0.6)) & (high > (0.7, 0.6))).all(axis=1).any()
    assert (space.elements.high - space.elements.low)[space.cut].max() < 4 * radius
    assert space.count < 15 + 8 * np.log(1 / radius)
    assert space.traces.weights @ (space.kind == BOUNDARY) == pytest.approx(10 + 2 * pi * radius, rel=1e-10)


@pytest.mark.parametrize("rate", ["u_t", "u_tt"])
def test_a_subspace_solves_steps_of_any_length_as_exact_factors_do(prepare, galerkin, rate):
    starts = "u = x at t = 0" + "; u_t = 0 at t = 0" * (rate == "u_tt")
    driver = prepare(f"{TRIANGLE}; t in [0, 1]; {rate} + u_x = laplace(u); dn(u) = -u on boundary; {starts}")
    system, tableau = galerkin(driver, 2, 4), radau(4)
    pencil = system.jacobian(TIME, np.zeros((system.weak.order + 1, 1, system.operator.size)), driver.setting)
    solver, rng = Subspace(pencil, system.unknowns, tableau, 1e-4), np.random.default_rng(0)
    for length in (1e-4, 3e-3, 1.0):
        residual = rng.normal(size=(4, system.operator.size))
        expected = Diagonalised(pencil.factorise, tableau, length, True)(residual)
        assert solver.for_length(length)(residual) == pytest.approx(expected, abs=1e-4 * abs(expected).max())


def species(rates):
    """Linear reactions between fields that diffuse at their own pace, from a start in one mode of the triangle."""
    names = [f"c{i}" for i in range(len(rates))]
    lines = [TRIANGLE, "t in [0, 0.2]", f"field {', '.join(names)}", "mode = cos(pi*x) - cos(pi*y)"]
    for index, (name, row) in enumerate(zip(names, rates, strict=True)):
        reaction = " + ".join(f"({rate})*{other}" for rate, other in zip(row, names, strict=True))
        lines += [f"{name}_t = {index + 1}/4*laplace({name}) + {reaction}", f"dn({name}) = 0 on boundary"]
        lines.append(f"{name} = {1 + index**2}*mode at t = 0")
    return "; ".join(lines)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6))
def test_one_sweep_inverts_a_split_pencil_whose_coupling_runs_one_way(seed):
    rng, pattern, border = (
        np.random.default_rng(seed),
        BlockPattern(2, *np.array([[0, 1], [1, 0]])),
        np.zeros((1, 0, 4)),
    )
    own = [rng.normal(size=(4, 2, 2)) + 9 * np.eye(2) * (np.arange(4) < 2)[:, None, None] for _ in range(3)]
    couplings = [{other: rng.normal(size=(2, 2, 2)) for other in range(field)} for field in range(3)]
    split = SplitPencil([Pencil(pattern, [b], border, border, np.ones(4)) for b in own], couplings, np.ones(12), None)
    vectors = rng.normal(size=(2, 12))
    assert split.preconditioner()(split.times(0, vectors)) == pytest.approx(vectors)


@pytest.mark.parametrize("speed", [2, 1e5])
def test_many_species_with_slow_or_stiff_reactions(check, speed):
    rates = speed * np.array([[-2, 1, 0], [2, -3, 1], [0, 2, -1]])
    matrix = rates - np.diag([1, 2, 3]) * pi**2 / 4

    def exact(index):
        return lambda x, y, t: (expm(t[:, None, None] * matrix) @ [1, 2, 5])[:, index] * (cos(pi * x) - cos(pi * y))

    check(species(rates.tolist()), **{f"c{i}": exact(i) for i in range(3)})


def test_a_drum_rings_for_many_periods(check):
    root = jn_zeros(1, 2)[1]
    shape = f"besselj(1, {root}*sqrt(x^2 + y^2))*(x + 2*y)/sqrt(x^2 + y^2)"
    text = f"(x, y) in disk((0, 0), 1); t in [0, 20]; u_tt = laplace(u); u = 0 on boundary; u = {shape} at t = 0"
    check(
        f"{text}; u_t = 0 at t = 0",
        tol=1e-3,
        u=lambda x, y, t: jv(1, root * hypot(x, y)) * (x + 2 * y) / hypot(x, y) * cos(root * t),
    )


@pytest.mark.parametrize(("metre", "factor"), [(1, 1), (1e-9, 1e-30), (1e6, 1e25)])
def test_a_large_system_is_solved_in_any_units(check, metre, factor):
    shape = f"box((0, 0, 0), ({metre}, {metre}, {metre})) - box((0, 0, 0), ({metre / 2}, {metre / 3}, {metre / 4}))"
    wave = f"sin((3*x + 4*y)/{metre})*exp(5*z/{metre})"
    check(
        f"(x, y, z) in {shape}; {factor}*laplace(u) = 0; u = {wave} on boundary",
        tol=1e-3,
        u=lambda x, y, z: sin((3 * x + 4 * y) / metre) * exp(5 * z / metre),
    )


def test_a_block_sags_as_beam_theory_says(solve):
    """Without lateral contraction, the tip sags by w*L^4/(8*E*I), and by w*L^2/(2*k*G*A) more through shear."""
    text = "x in [0, 20]; y in [0, 2]; z in [0, 1]; field u, v, w; U = (u, v, w); stress = 1e5*(sym(grad(U))"
    text += " + 1e-4*div(U)*identity); div(stress) = (0, 0, 1); U = 0 at x = 0; dot(normal, stress) = 0 elsewhere"
    solved = solve(text, tol=1e-2)
    assert solved.converged
    assert solved.evaluate("w", x=20, y=0.3, z=0.2) == pytest.approx(-(1.5 * 20**4 + 1.2 * 20**2) / 1e5, rel=2e-3)


@pytest.mark.parametrize("rate", ["", "t in [0, 1]; u = 1 at t = 0; u_t"])
@pytest.mark.parametrize("checks", [0, 3, 12, 30])
def test_time_may_run_out_within_any_assembly_or_factorisation(solve, monkeypatch, rate, checks):
    calls, check = [], deadline.check
    monkeypatch.setattr(deadline, "check", lambda: calls.append(None) or check())
    monkeypatch.setattr(SolveOptions, "expired", property(lambda _: len(calls) > checks))
    solved = solve(f"{TRIANGLE}; {rate or 'x + 1'} = laplace(u); u = 0 on boundary", max_time=100, tol=1e-8)
    assert not solved.converged and "max_time" in solved.message
    assert len(calls) < checks + 10 and np.isfinite(solved.evaluate("u", **dict.fromkeys(solved.coordinates, 0.2)))
