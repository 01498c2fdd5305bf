"""Layers, kinks, stiffness, long runs and several branches, against closed forms and SciPy."""

import numpy as np
import pytest
from numpy import cos, cosh, exp, log, pi, sin, sinh, sqrt, tanh
from scipy import optimize, special


def spectral(linear, nonlinear, start, length, times, steps):
    """A periodic problem by Fourier modes and Runge-Kutta with an integrating factor; `steps` between outputs."""
    k = 2 * pi * np.fft.rfftfreq(len(start), length / len(start))
    h = (times[1] - times[0]) / steps
    half, v, rows = exp(linear(k) * h / 2), np.fft.rfft(start), [start]

    def slope(v):
        return h * nonlinear(k, np.fft.irfft(v))

    for _ in times[1:]:
        for _ in range(steps):
            a = slope(v)
            b = slope(half * (v + a / 2))
            c = slope(half * v + b / 2)
            v = half**2 * v + (half**2 * a + 2 * half * (b + c) + slope(half**2 * v + half * c)) / 6
        rows.append(np.fft.irfft(v))
    return np.array(rows)


def test_option_price_from_its_kinked_payoff(check):
    text = """S in [0, 400]; t in [0, 1]; V_t + 0.02*S^2*V_SS + 0.05*S*V_S - 0.05*V = 0
        V = max(S - 100, 0) at t = 1; V = 0 at S = 0; V = 400 - 100*exp(-0.05*(1 - t)) at S = 400"""

    def exact(S, t):
        spread = 0.2 * sqrt(1 - t)
        d = (log(S / 100) + 0.07 * (1 - t)) / spread
        return S * special.ndtr(d) - 100 * exp(-0.05 * (1 - t)) * special.ndtr(d - spread)

    check(text, V=exact)


def test_step_in_the_initial_data(check):
    text = "x in [-1, 1]; t in [0, 1]; u_t = 0.005*u_xx; u = (1 if x < 0.13 else 0) at t = 0; u_x = 0 on boundary"
    check(text, u=lambda x, t: special.erfc((x - 0.13) / sqrt(0.02 * t)) / 2)


def test_solute_front_at_a_high_peclet_number(check):
    text = "x in [0, 100]; t in [0, 60]; c_t + c_x = 0.05*c_xx; c = 0 at t = 0; c = 1 at x = 0; c_x = 0 at x = 100"

    def exact(x, t):
        ahead, behind = (x - t) / sqrt(0.2 * t), (x + t) / sqrt(0.2 * t)
        return (special.erfc(ahead) + exp(-(ahead**2)) * special.erfcx(behind)) / 2

    check(text, c=exact)


def test_very_thin_boundary_layer(check):
    check("x in [0, 1]; 1e-7*u'' + u' = 1; u = 0 on boundary", u=lambda x: x - 1 + exp(-1e7 * x))


def test_layers_at_both_ends(check):
    text = "x in [0, 1]; 1e-8*u'' = u - x; u(0) = 1; u(1) = 0"
    x = np.linspace(0, 1, 100_001)
    check(text, at={"x": x}, u=x + exp(-1e4 * x) - exp(1e4 * (x - 1)))


def test_layer_at_a_turning_point(check):
    text = "x in [-1, 1]; 1e-6*u'' + (x - 0.2)*u' = 0; u(-1) = -1; u(1) = 1"
    check(text, u=lambda x: special.erf((x - 0.2) / sqrt(2e-6)))


def test_charged_wall(check):
    text = "x in [0, 1e-7]; 1e-17*phi'' = sinh(phi/0.025)*0.025; phi(0) = 0.25; phi(1e-7) = 0"
    check(text, phi=lambda x: 0.1 * np.arctanh(tanh(2.5) * exp(-x / sqrt(1e-17))))


def test_confined_plasma_column(check, shoot):
    x = np.linspace(0, 1, 4001)
    exact = shoot(lambda x, y: [y[1], 10 * sinh(10 * y[0])], lambda a, b: [a[0], b[0] - 1], x, [x**20, 20 * x**19])
    check("x in [0, 1]; u'' = 10*sinh(10*u); u(0) = 0; u(1) = 1", at={"x": x}, u=exact[0])


def ignition(low, high):
    theta = optimize.brentq(lambda theta: theta - 2 * cosh(theta / 4), low, high)
    return lambda x: -2 * log(cosh((x - 0.5) * theta / 2) / cosh(theta / 4))


def test_cold_branch_without_a_guess(check):
    check("x in [0, 1]; u'' + 2*exp(u) = 0; u = 0 on boundary", u=ignition(0, 4))


def test_hot_branch_from_a_guess(check):
    check("x in [0, 1]; u'' + 2*exp(u) = 0; u = 0 on boundary; guess u = 3*sin(pi*x)", u=ignition(4, 20))


def test_buckled_strut_from_a_guess(check):
    m = optimize.brentq(lambda m: 2 * special.ellipk(m) - sqrt(20), 0, 0.99)
    text = "s in [0, 1]; a'' + 20*sin(a) = 0; a(0) = 0; a(1) = 0; guess a = 2*sin(pi*s)"
    check(text, a=lambda s: 2 * np.arcsin(sqrt(m) * special.ellipj(sqrt(20) * s, m)[0]))


def test_stagnation_flow(check, shoot):
    text = "s in [0, 10]; f''' + f*f'' + 1 - f'^2 = 0; f(0) = 0; f'(0) = 0; f'(10) = 1"
    s = np.linspace(0, 10, 300)
    exact = shoot(
        lambda s, y: [y[1], y[2], y[1] ** 2 - 1 - y[0] * y[2]],
        lambda a, b: [a[0], a[1], b[1] - 1],
        s,
        [s - 1 + exp(-s), 1 - exp(-s), exp(-s)],
    )
    check(text, at={"s": s}, f=exact[0])


def test_relaxation_oscillator(check, march):
    t = np.linspace(0, 300, 2000)
    exact = march(lambda t, y: [y[1], 100 * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], t)
    check("t in [0, 300]; y'' = 100*(1 - y^2)*y' - y; y(0) = 2; y'(0) = 0", at={"t": t}, y=exact[0])


def test_stiff_chemical_clock(check, march):
    text = """t in [0, 360]; a' = 77.27*(b + a*(1 - 8.375e-6*a - b)); b' = (c - (1 + a)*b)/77.27; c' = 0.161*(a - c)
        a(0) = 1; b(0) = 2; c(0) = 3"""

    def slope(t, y):
        a, b, c = y
        return [77.27 * (b + a * (1 - 8.375e-6 * a - b)), (c - (1 + a) * b) / 77.27, 0.161 * (a - c)]

    t = np.linspace(0, 360, 4000)
    check(text, at={"t": t}, **dict(zip("abc", march(slope, [1, 2, 3], t), strict=True)))


def test_stiff_kinetics_with_a_conservation_law_over_ten_decades(check, march):
    text = """t in [0, 1e7]; field a, b, c; a' = -0.04*a + 1e4*b*c; b' = 0.04*a - 1e4*b*c - 3e7*b^2; a + b + c = 1
        a(0) = 1; b(0) = 0"""

    def slope(t, y):
        a, b, c = y
        return [-0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2]

    t = np.linspace(0, 1e7, 4000)
    check(text, at={"t": t}, **dict(zip("abc", march(slope, [1, 0, 0], t, atol=1e-18), strict=True)))


def test_flame_that_waits_and_then_ignites(check):
    text = "t in [0, 2e4]; y' = y^2 - y^3; y(0) = 1e-4"
    check(text, y=lambda t: 1 / (1 + special.wrightomega(log(9999) + 9999 - t).real))


def test_runaway_reactor(check, march):
    text = (
        "t in [0, 600]; rate = 1e10*exp(-9000/T)*c; c' = -rate; T' = 200*rate - 0.002*(T - 300); c(0) = 1; T(0) = 305"
    )

    def slope(t, y):
        rate = 1e10 * exp(-9000 / y[1]) * y[0]
        return [-rate, 200 * rate - 0.002 * (y[1] - 300)]

    t = np.linspace(0, 600, 1500)
    exact = march(slope, [1, 305], t)
    check(text, at={"t": t}, c=exact[0], T=exact[1])


def test_eccentric_orbit(check, march):
    text = """t in [0, 30]; d = (x^2 + y^2)^1.5; x'' = -x/d; y'' = -y/d
        x(0) = 0.1; y(0) = 0; x'(0) = 0; y'(0) = sqrt(19)"""
    t = np.linspace(0, 30, 1000)
    exact = march(lambda t, s: [*s[2:], *(-s[:2] / np.hypot(*s[:2]) ** 3)], [0.1, 0, 0, sqrt(19)], t)
    check(text, at={"t": t}, x=exact[0], y=exact[1])


def test_pendulum_with_its_rod_as_a_constraint(check, march):
    text = """t in [0, 5]; field x, y, F; x'' = -F*x; y'' = -F*y - 9.81; F = x'^2 + y'^2 - 9.81*y
        x(0) = 1; y(0) = 0; x'(0) = 0; y'(0) = 0"""
    t = np.linspace(0, 5, 500)
    angle = march(lambda t, s: [s[1], -9.81 * sin(s[0])], [pi / 2, 0], t)[0]
    check(text, at={"t": t}, x=sin(angle), y=-cos(angle))


def test_three_hundred_cycles(check):
    check("t in [0, 300]; y'' + 4*pi^2*y = 0; y(0) = 1; y'(0) = 0", y=lambda t: cos(2 * pi * t))


def test_breather(check):
    text = """x in [-25, 25]; t in [0, 20]; u_tt = u_xx - sin(u); u = 0 at t = 0; u_t = 3.2*sech(0.8*x) at t = 0
        u = 0 on boundary"""
    check(text, u=lambda x, t: 4 * np.arctan(0.8 / 0.6 * sin(0.6 * t) / cosh(0.8 * x)))


def test_wrinkling_flame_front(check):
    text = (
        "x in [0, 8*pi] periodic; t in [0, 20]; u_t + u*u_x + u_xx + u_xxxx = 0; u = cos(x/4)*(1 + sin(x/4)) at t = 0"
    )
    x, t = np.arange(128) * pi / 16, np.linspace(0, 20, 21)
    start = cos(x / 4) * (1 + sin(x / 4))
    exact = spectral(lambda k: k**2 - k**4, lambda k, u: -0.5j * k * np.fft.rfft(u**2), start, 8 * pi, t, 200)
    check(text, at={"x": x, "t": t[:, None]}, u=exact)


def test_phases_separate(check):
    text = """x in [0, 2*pi] periodic; t in [0, 2]; u_t = (u^3 - u - 0.02*u_xx)_xx
        u = 0.2*cos(2*x) + 0.1*sin(x) at t = 0"""
    x, t = np.arange(256) * pi / 128, np.linspace(0, 2, 21)
    start = 0.2 * cos(2 * x) + 0.1 * sin(x)
    exact = spectral(lambda k: k**2 - 0.02 * k**4, lambda k, u: -(k**2) * np.fft.rfft(u**3), start, 2 * pi, t, 500)
    check(text, at={"x": x, "t": t[:, None]}, u=exact)


def test_domains_sharpen(check):
    text = "x in [0, 2*pi] periodic; t in [0, 6]; u_t = 1e-3*u_xx + u - u^3; u = 0.25*sin(x) + 0.1*cos(3*x) at t = 0"
    x, t = np.arange(1024) * pi / 512, np.linspace(0, 6, 13)
    start = 0.25 * sin(x) + 0.1 * cos(3 * x)
    exact = spectral(lambda k: 1 - 1e-3 * k**2, lambda k, u: -np.fft.rfft(u**3), start, 2 * pi, t, 50)
    check(text, at={"x": x, "t": t[:, None]}, u=exact)


def test_shallow_water(check, march):
    text = """x in [0, 100] periodic; t in [0, 15]; field h, v; h_t + (h*v)_x = 0; v_t + v*v_x + 9.81*h_x = 0
        h = 2 + 0.2*cos(pi*x/50) at t = 0; v = 0 at t = 0"""
    x, t, k = np.arange(128) / 1.28, np.linspace(0, 15, 16), 2j * pi * np.arange(65) / 100

    def slope(t, y):
        h, v = y.reshape(2, -1)
        return -np.fft.irfft(k * np.fft.rfft([h * v, v**2 / 2 + 9.81 * h])).ravel()

    exact = march(slope, np.r_[2 + 0.2 * cos(pi * x / 50), 0 * x], t, method="DOP853")
    check(text, at={"x": x[:, None], "t": t}, h=exact[:128], v=exact[128:])


def test_moving_viscous_shock(check):
    text = """x in [0, 1]; t in [0, 1]; g = 0.5 - 0.5*tanh((x - 0.2 - 0.5*t)/0.008); u_t + u*u_x = 0.002*u_xx
        u = g at t = 0; u = g on boundary"""
    check(text, u=lambda x, t: 0.5 - 0.5 * tanh((x - 0.2 - 0.5 * t) / 0.008))


def test_invasion_front(check):
    text = """x in [-20, 60]; t in [0, 20]; g = 1/(1 + exp(x/sqrt(6) - 5*t/6))^2; u_t = u_xx + u*(1 - u)
        u = g at t = 0; u = g on boundary"""
    check(text, u=lambda x, t: (1 + exp(x / sqrt(6) - 5 * t / 6)) ** -2)


@pytest.mark.parametrize(("guess", "level"), [("", 1), ("; unknown E ~ 0.2; guess psi = sin(2*pi*x/1e-8)", 2)])
def test_a_normalised_state_in_si_units(solve, guess, level):
    text = "x in [0, 1e-8]; -5.7e-19*psi'' = E*psi; psi = 0 on boundary; integral(psi^2) = 1"
    solved = solve(text + guess)
    assert solved.converged
    assert solved.unknowns["E"].value == pytest.approx(5.7e-19 * (level * pi / 1e-8) ** 2, rel=1e-4)


def test_flow_over_a_spinning_disk(check, shoot):
    text = """z in [0, 20]; field F, G, H; H' = -2*F; F'' = F^2 - G^2 + H*F'; G'' = 2*F*G + H*G'
        F(0) = 0; G(0) = 1; H(0) = 0; F(20) = 0; G(20) = 0"""
    z = np.linspace(0, 20, 300)
    exact = shoot(
        lambda z, y: [y[3], y[4], -2 * y[0], y[0] ** 2 - y[1] ** 2 + y[2] * y[3], 2 * y[0] * y[1] + y[2] * y[4]],
        lambda a, b: [a[0], a[1] - 1, a[2], b[0], b[1]],
        z,
        [z * exp(-z) / 2, exp(-z), 0.9 * (exp(-z) - 1), 0 * z, -exp(-z)],
    )
    check(text, at={"z": z}, F=exact[0], G=exact[1], H=exact[2])


def test_plume_beside_a_hot_plate(check, shoot):
    text = """s in [0, 15]; f''' + 3*f*f'' - 2*f'^2 + T = 0; T'' + 2.1*f*T' = 0
        f(0) = 0; f'(0) = 0; f'(15) = 0; T(0) = 1; T(15) = 0"""
    s = np.linspace(0, 15, 300)
    exact = shoot(
        lambda s, y: [y[1], y[2], 2 * y[1] ** 2 - 3 * y[0] * y[2] - y[3], y[4], -2.1 * y[0] * y[4]],
        lambda a, b: [a[0], a[1], b[1], a[3] - 1, b[3]],
        s,
        [0.6 * (1 - (1 + s) * exp(-s)), 0.6 * s * exp(-s), 0.6 * (1 - s) * exp(-s), exp(-s), -exp(-s)],
    )
    check(text, at={"s": s}, f=exact[0], T=exact[3])


def test_a_power_law_flux_that_vanishes_at_rest(check):
    check("x in [0, 1]; (abs(u_x)*u_x)_x = -1; u = 0 on boundary", u=lambda x: (0.5**1.5 - abs(x - 0.5) ** 1.5) / 1.5)


def test_a_wedge_flow_near_separation_stays_attached(solve):
    solved = solve("x in [0, 10]; f''' + f*f'' = 0.15*(1 - f'^2); f(0) = 0; f'(0) = 0; f'(10) = 1")
    assert solved.converged
    assert solved.evaluate("f''", x=0) == pytest.approx(0.21636, abs=1e-4)  # Hartree's table
