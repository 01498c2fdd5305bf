"""Problems with no solution, or with many, are refused or end unconverged."""

import numpy as np
import pytest
from numpy import exp, pi, sin


def test_ignition_beyond_the_fold(doubt):
    assert doubt("x in [0, 1]; u'' + 3.6*exp(u) = 0; u = 0 on boundary")


def test_solution_that_blows_up(doubt):
    assert doubt("t in [0, 1.6]; y' = 1 + y^2; y(0) = 0")


def test_level_that_nothing_fixes(doubt):
    assert doubt("(x, y) in disk((0, 0), 1); laplace(u) = x; dn(u) = 0 on boundary")


def test_resonance_with_many_solutions(doubt):
    assert doubt("x in [0, 1]; u'' + 4*pi^2*u = 1; u = 0 on boundary")


@pytest.mark.filterwarnings("ignore::symbolic_pinn.ConvergenceWarning")
def test_a_singular_iterate_is_not_blamed_on_the_problem_alone(solve):
    found = solve("x in [0, 1]; -u'' + exp(u) = -1; u' = 0 on boundary")
    assert not found.converged and "`guess` line" in found.message


def test_string_fixed_at_both_ends_of_time(doubt):
    assert doubt("""x in [0, 1]; t in [0, 1]; u_tt = u_xx; u = 0 on boundary; u = sin(pi*x) at t = 0
        u = -sin(pi*x) at t = 1""")


def test_heat_run_backwards(doubt):
    assert doubt("x in [0, 1]; t in [0, 1]; u_t = -u_xx; u = x*(1 - x) at t = 0; u = 0 on boundary")


def test_condition_on_the_outflow_side(doubt):
    assert doubt("x in [0, 1]; t in [0, 1]; u_t + u_x = 0; u = sin(pi*x) at t = 0; u = 0 at x = 1")


def test_equations_that_repeat_each_other(doubt):
    assert doubt("t in [0, 1]; a' + b' = -a; 2*a' + 2*b' = -2*a; a(0) = 1; b(0) = 0")


def test_root_of_a_field_that_turns_negative(doubt):
    assert doubt("t in [0, 3]; h' = -1 - sqrt(h); h(0) = 1")


def test_inviscid_shock_is_right_or_doubted(solve):
    solved = solve(
        "x in [-1, 2]; t in [0, 2]; u_t + u*u_x = 0; u = min(1, max(-x, 0)) at t = 0; u = 1 at x = -1", max_time=3
    )
    assert not solved.converged or solved.evaluate("u", x=[0.45, 0.55], t=2) == pytest.approx([1, 0], abs=1e-3)


def test_decay_beside_a_growing_mode_is_right_or_doubted(solve):
    solved, t = solve("t in [0, 40]; y'' = y; y(0) = 1; y'(0) = -1", max_time=3), np.linspace(0, 40, 200)
    assert not solved.converged or solved.evaluate("y", t=t) == pytest.approx(exp(-t), abs=1e-4)


def test_metastable_layer_is_right_or_doubted(solve):
    solved = solve("x in [-1, 1]; 0.01*u'' = x*u'; u(-1) = 1; u(1) = 3", max_time=3)
    assert not solved.converged or solved.evaluate("u", x=0) == pytest.approx(2, abs=1e-3)


def test_narrow_source_is_not_overlooked(check):
    text = """x in [0, 1]; y in [0, 1]; s = ((x - 0.37)^2 + (y - 0.61)^2)/0.003^2
        laplace(u) = 4*(1 - s)*exp(-s)/0.003^2; u = x on boundary"""
    x, y = np.mgrid[0:1:400j, 0:1:400j].reshape(2, -1)
    check(text, at={"x": x, "y": y}, u=x - exp(-((x - 0.37) ** 2 + (y - 0.61) ** 2) / 0.003**2))


def test_narrow_load_is_not_overlooked(check):
    text = "x in [0, 1]; -u'' = 1 + exp(-((x - 0.37)/1e-4)^2)/(1e-4*sqrt(pi)); u = 0 on boundary"
    check(text, u=lambda x: x * (1 - x) / 2 + np.minimum(0.63 * x, 0.37 * (1 - x)))


def test_near_resonance_is_solved(check):
    check("x in [0, 1]; u'' + 3.1415^2*u = 0; u(0) = 0; u(1) = 1", u=lambda x: sin(3.1415 * x) / sin(3.1415))


def test_tight_tolerance_is_met(check):
    text = "x in [0, 1]; t in [0, 1]; u_t = 0.1*u_xx; u = sin(2*pi*x) at t = 0; u = 0 on boundary"
    check(text, tol=1e-9, u=lambda x, t: sin(2 * pi * x) * exp(-0.4 * pi**2 * t))


def test_constant_solution(solve):
    solved = solve("x in [0, 1]; t in [0, 1]; u_t = u_xx; u = 300 at t = 0; u_x = 0 on boundary")
    assert solved.converged
    assert solved.evaluate("u", x=0.3, t=1) == pytest.approx(300, rel=1e-6)


def test_zero_solution(solve):
    solved = solve("x in [0, 1]; u'' = u; u = 0 on boundary")
    assert solved.converged
    assert solved.evaluate("u", x=0.3) == pytest.approx(0, abs=1e-12)


def test_heat_with_no_way_out(doubt):
    assert doubt("x in [0, 1]; y in [0, 1]; laplace(u) = -1; dn(u) = 0 on boundary; mean(u) = 0")


def test_fluxes_that_almost_balance(doubt):
    assert doubt("x in [0, 1]; u'' = 1; u'(0) = 0; u'(1) = 1.01; u(0.5) = 0")


def test_resonant_membrane(doubt):
    assert doubt("x in [0, pi]; y in [0, pi]; laplace(u) + 2*u = 1; u = 0 on boundary")


def test_body_that_is_free_to_turn(doubt):
    assert doubt("""(x, y) in disk((0, 0), 1); field u, v; U = (u, v); stress = sym(grad(U)) + div(U)*identity
        div(stress) = (0, 0); dot(normal, stress) = normal on boundary; U = (0, 0) at x = 0, y = 0""")


def test_more_inflow_than_outflow(doubt):
    assert doubt("""x in [0, 1]; y in [0, 1]; field u, v, p; U = (u, v); grad(p) = laplace(U); div(U) = 0; mean(p) = 0
        U = (y*(1 - y), 0) at x = 0; U = (0, 0) elsewhere""")


def test_rounded_samples_cannot_carry_a_field_far_beyond_them(solve):
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 400))
    readings = {"x": x, "y": y, "f": np.round(np.sin(x) * np.sin(y), 8)}
    solved = solve("""x in [-4, 4]; y in [-4, 4]; laplace(f) + 2*f = 0; data "readings.csv" """, readings, tol=1e-5)
    assert not solved.converged
    assert solved.evaluate("f", x=1.2, y=1.2) == pytest.approx(np.sin(1.2) ** 2, abs=1e-3)
