"""Ordinary problems on intervals, against closed forms and SciPy."""

import numpy as np
import pytest
from numpy import cos, cosh, exp, log, pi, sin, sinh, sqrt, tanh
from scipy import special


def test_riccati_equation_from_its_final_value(check):
    check("t in [0, 30]; P' = P^2 - 1; P(30) = 0", P=lambda t: tanh(30 - t))


def test_optimal_control_with_conditions_at_both_ends_of_time(check):
    text = "t in [0, 25]; q' = -p; p' = -q; q(0) = 1; p(25) = 0"
    check(text, q=lambda t: cosh(25 - t) / cosh(25), p=lambda t: sinh(25 - t) / cosh(25))


def test_periodic_response_from_conditions_in_two_places(check):
    check("t in [0, 2*pi]; y' + 0.1*y = cos(t); y(0) = y(2*pi)", y=lambda t: (0.1 * cos(t) + sin(t)) / 1.01)


def test_antiperiodic_ends(check):
    text = """x in [0, 1]; t in [0, 1]; u_t = 0.1*u_xx; u = cos(pi*x) + sin(3*pi*x) at t = 0
        u(0, t) = -u(1, t); u_x(0, t) = -u_x(1, t)"""
    check(text, u=lambda x, t: cos(pi * x) * exp(-0.1 * pi**2 * t) + sin(3 * pi * x) * exp(-0.9 * pi**2 * t))


def test_recycle_loop_links_outlet_to_inlet(check):
    check("x in [0, 2]; c' = -c; c(0) = 0.5 + 0.5*c(2)", c=lambda x: exp(-x) / (2 - exp(-2)))


def test_switched_forcing(check):
    text = "t in [0, 0.01]; V = 5 if 0.002 < t < 0.0053 else 0; 1e-3*v' + v = V; v(0) = 0"
    check(text, v=lambda t: 5 * (exp(-1e3 * np.maximum(t - 0.0053, 0)) - exp(-1e3 * np.maximum(t - 0.002, 0))))


def test_square_wave_forcing(check):
    def exact(t):
        return sum((2 if k else 1) * (-1) ** k * (1 - exp(-np.maximum(t - k * pi / 3, 0))) for k in range(20))

    check("t in [0, 20]; y' + y = sign(sin(3*t)); y(0) = 0", y=exact)


def test_short_pulse_in_a_long_quiet_run(check):
    text = "t in [0, 100]; y' = exp(-((t - 61.3)/0.05)^2)/(0.05*sqrt(pi)); y(0) = 1"
    check(text, y=lambda t: 1.5 + special.erf((t - 61.3) / 0.05) / 2)


def test_hammer_blow(check):
    text = "t in [0, 10]; y'' + 4*y = 3*delta(t - 2.5); y(0) = 0; y'(0) = 0"
    check(text, y=lambda t: 1.5 * sin(2 * (t - 2.5)) * (t > 2.5))


def test_algebraic_equation_beside_a_differential_one(check):
    text = "t in [0, 4]; field y, z; y' = -z; z^3 + z = y^3 + y; y(0) = 2"
    check(text, y=lambda t: 2 * exp(-t), z=lambda t: 2 * exp(-t))


def test_diode_charges_a_capacitor(check, march):
    text = "t in [0, 0.06]; 1e-4*v' = 1e-12*(exp((5*sin(100*pi*t) - v)/0.026) - 1) - v/1000; v(0) = 0"

    def slope(t, v):
        return 1e-8 * (exp(np.minimum((5 * sin(100 * pi * t) - v) / 0.026, 60)) - 1) - 10 * v

    t = np.linspace(0, 0.06, 900)
    check(text, at={"t": t}, v=march(slope, [0], t, max_step=1e-4)[0])


def test_eigenvalue_near_its_guess(check):
    text = "x in [0, 1]; unknown k ~ 85; u'' + k*u = 0; u(0) = 0; u(1) = 0; u'(0) = 1"
    solved = check(text, u=lambda x: sin(3 * pi * x) / (3 * pi))
    assert solved.unknowns["k"].value == pytest.approx(9 * pi**2, rel=1e-4)


def test_ground_state_normalised_by_an_integral(check):
    text = """x in [-8, 8]; unknown E ~ 0.4; -psi''/2 + x^2/2*psi = E*psi; psi = 0 on boundary
        integral(psi^2) = 1; guess psi = exp(-x^2)"""
    solved = check(text, psi=lambda x: exp(-(x**2) / 2) / pi**0.25)
    assert solved.unknowns["E"].value == pytest.approx(0.5, rel=1e-4)


def test_buckling_load_without_a_guess(solve):
    solved = solve("x in [0, 3]; unknown P > 0; 2e6*w'' + P*w = 0; w(0) = 0; w(3) = 0; w'(0) = 0.01")
    mode = sqrt(solved.unknowns["P"].value / 2e6) * 3 / pi
    assert solved.converged
    assert mode == pytest.approx(max(1, round(mode)), rel=1e-4)


def test_integral_in_an_equation(check):
    check("x in [0, 1]; u'' = 12*integral(u) - 4; u = 0 on boundary", u=lambda x: x * (1 - x))


def test_integral_in_an_equation_in_time(check):
    text = "x in [0, 1]; t in [0, 2]; u_t = 0.1*u_xx - mean(u); u_x = 0 on boundary; u = 1 + cos(pi*x) at t = 0"
    check(text, u=lambda x, t: exp(-t) + cos(pi * x) * exp(-0.1 * pi**2 * t))


def test_integral_in_place_of_a_boundary_condition(check):
    text = """x in [0, 1]; t in [0, 1]; u_t = u_xx; u = cos(x) at t = 0; u_x = 0 at x = 0
        integral(u) = sin(1)*exp(-t)"""
    check(text, u=lambda x, t: cos(x) * exp(-t))


def test_field_of_time_alone_at_the_end_of_a_rod(check):
    text = """x in [0, 1]; t in [0, 2]; field u(x, t), m(t); u_t = u_xx; m_t = u_x(1, t)/tan(1)
        u_x = 0 at x = 0; u = m at x = 1; u = cos(x) at t = 0; m = cos(1) at t = 0"""
    check(text, u=lambda x, t: cos(x) * exp(-t), m=lambda x, t: cos(1) * exp(-t))


def test_field_of_time_alone_driven_by_an_integral(check):
    text = """x in [0, pi]; t in [0, 2]; field u(x, t), m(t); u_t = u_xx; m_t = integral(u)
        u = 0 on boundary; u = sin(x) at t = 0; m = 0 at t = 0"""
    check(text, u=lambda x, t: sin(x) * exp(-t), m=lambda x, t: 2 - 2 * exp(-t))


def test_field_without_a_spatial_derivative(check):
    text = """x in [0, pi]; t in [0, 3]; field c, s; c_t = c_xx - 2*c + s; s_t = 2*c - 2*s
        c = 0 on boundary; c = sin(x) at t = 0; s = 2*sin(x) at t = 0"""
    check(text, c=lambda x, t: sin(x) * exp(-t), s=lambda x, t: 2 * sin(x) * exp(-t))


def test_polytrope_through_the_origin(check):
    check("x in [0, 10]; y'' + 2/x*y' + y^5 = 0; y(0) = 1; y'(0) = 0", y=lambda x: (1 + x**2 / 3) ** -0.5)


def test_catalyst_pellet(check):
    text = "r in [0, 2e-3]; spherical r; 1e-9*laplace(c) = 0.4*c; c = 3 at r = 2e-3"
    check(text, c=lambda r: 6e-3 / r * sinh(2e4 * r) / sinh(40))


def test_cooling_cylinder(check):
    roots = special.jn_zeros(0, 300)[:, None]

    def exact(r, t):
        return 20 + 1600 * np.sum(
            special.j0(roots * r / 0.05) / roots / special.j1(roots) * exp(-(roots**2) * 4e-3 * t), 0
        )

    text = "r in [0, 0.05]; t in [0, 120]; cylindrical r; T_t = 1e-5*laplace(T); T = 820 at t = 0; T = 20 at r = 0.05"
    check(text, T=exact)


def test_steady_well_over_seven_decades(check):
    check("r in [1e-3, 1e4]; (r*h_r)_r = 0; h(1e-3) = 0; h(1e4) = 7", h=lambda r: np.log10(r) + 3)


def test_fin_that_radiates(check, shoot):
    text = "x in [0, 0.5]; T'' = 2e-7*(T^4 - 4^4); T(0) = 900; T'(0.5) = 0"
    x = np.linspace(0, 0.5, 400)
    exact = shoot(
        lambda x, y: [y[1], 2e-7 * (y[0] ** 4 - 256)], lambda a, b: [a[0] - 900, b[1]], x, [400 + 0 * x, 0 * x]
    )
    check(text, at={"x": x}, T=exact[0])


def test_hanging_chain(check):
    text = "x in [-1, 1]; y'' = 3*sqrt(1 + y'^2); y = 0 on boundary"
    check(text, y=lambda x: (cosh(3 * x) - cosh(3)) / 3)


def test_tumour_growth_with_a_logarithm(check):
    check("t in [0, 80]; N' = 0.1*N*log(1e9/N); N(0) = 100", N=lambda t: 1e9 * exp(log(1e-7) * exp(-0.1 * t)))


def test_tank_that_runs_dry(check):
    check("t in [0, 3]; h' = -sqrt(max(h, 0)); h(0) = 1", h=lambda t: np.maximum(1 - t / 2, 0) ** 2)


def test_unconfined_aquifer(check):
    text = "x in [0, 500]; (h*h_x)_x = -1e-3; h(0) = 10; h(500) = 1"
    check(text, h=lambda x: sqrt(100 - 99 * x / 500 + 1e-3 * x * (500 - x)))


def test_beam_on_three_supports(check):
    text = "x in [0, 2]; w'''' = 1 + R*delta(x - 1); w = 0 on boundary; w'' = 0 on boundary; w(1) = 0"

    def exact(x):
        s = abs(x - 1)
        return s**2 * (3 - 5 * s + 2 * s**2) / 48

    assert check(text, w=exact).unknowns["R"].value == pytest.approx(-1.25, rel=1e-4)


def test_ringing_beam(check):
    text = """x in [0, 2]; t in [0, 0.2]; 5e4*w_xxxx + 8*w_tt = 0; w = 0 on boundary; w_xx = 0 on boundary
        w = 0 at t = 0; w_t = sin(pi*x/2) + sin(pi*x) at t = 0"""
    rate = sqrt(5e4 / 8) * pi**2 / 4
    check(text, w=lambda x, t: sum(sin(n * pi * x / 2) * sin(n * n * rate * t) / (n * n * rate) for n in (1, 2)))


def test_sound_as_a_first_order_system(check):
    text = """x in [0, 1]; t in [0, 0.02]; p_t + 1.2*340^2*v_x = 0; 1.2*v_t + p_x = 0; v = 0 on boundary
        p = 101325 + 10*cos(pi*x) at t = 0; v = 0 at t = 0"""
    check(
        text,
        p=lambda x, t: 101325 + 10 * cos(pi * x) * cos(340 * pi * t),
        v=lambda x, t: 10 / 408 * sin(pi * x) * sin(340 * pi * t),
    )


def test_counterflow_heat_exchanger(check):
    text = "x in [0, 4]; a' = -3*(a - b); b' = -3*(a - b); a(0) = 363; b(4) = 285"
    check(text, a=lambda x: 363 - 18 * x, b=lambda x: 357 - 18 * x)


def test_seasons_in_the_ground(check):
    text = """z in [0, 20]; t in [0, 1e8]; k = sqrt(0.1); g = 283 + 12*exp(-k*z)*cos(2e-7*t - k*z)
        T_t = 1e-6*T_zz; T = g at t = 0; T = g on boundary"""
    check(text, T=lambda z, t: 283 + 12 * exp(-sqrt(0.1) * z) * cos(2e-7 * t - sqrt(0.1) * z))


def test_heater_switched_on_at_a_wall(check):
    text = """x in [0, 1]; t in [0, 1]; u_t = 0.01*u_xx; u = 0 at t = 0; u_x = 0 at x = 1
        -u_x = (1 if t > 0.37 else 0) at x = 0"""

    def exact(x, t):
        depth = 0.2 * sqrt(np.maximum(t - 0.37, 1e-30))
        return depth / sqrt(pi) * exp(-((x / depth) ** 2)) - x * special.erfc(x / depth)

    check(text, u=exact)


def test_free_boundary_mapped_to_a_fixed_interval(solve):
    solved = solve("s in [0, 1]; unknown L > 0; c'' = 8*L^2; c(0) = 1; c(1) = 0; c'(1) = 0")
    assert solved.converged
    assert solved.unknowns["L"].value == pytest.approx(0.5, rel=1e-4)


def test_saturating_enzyme(check):
    text = "t in [0, 15]; s' = -s/(0.01 + s); s(0) = 10"
    check(text, s=lambda t: 0.01 * special.wrightomega(log(1000) + (10 - t) / 0.01).real)
