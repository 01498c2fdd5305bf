"""Shapes, materials, curved coordinates and vector equations, against closed forms."""

import numpy as np
import pytest
from numpy import cos, exp, hypot, log, pi, sin, sqrt
from scipy import special


def test_torsion_of_an_ellipse(check):
    solved = check(
        "(x, y) in ellipse((0, 0), (0.03, 0.01)); laplace(u) = -2; u = 0 on boundary",
        u=lambda x, y: 9e-5 * (1 - (x / 0.03) ** 2 - (y / 0.01) ** 2),
    )
    assert solved.evaluate("integral(u)") == pytest.approx(9e-5 * pi * 3e-4 / 2, rel=1e-4)


def test_plate_with_one_hot_edge(check):
    text = "x in [0, 1]; y in [0, 1]; laplace(T) = 0; T = 100 at y = 0; T = 0 elsewhere"
    n = np.arange(1, 4000, 2)[:, None] * pi
    at = dict(zip("xy", (np.mgrid[:50, :50].reshape(2, -1) + 0.5) / 50, strict=True))
    check(
        text,
        at=at,
        T=lambda x, y: np.sum(400 / n * sin(n * x) * (exp(-n * y) - exp(n * (y - 2))) / (1 - exp(-2 * n)), 0),
    )


def test_condition_changes_kind_along_an_edge(check):
    text = """x in [-1, 1]; y in [0, 1]; laplace(u) = 0; u = 0 at y = 0 where x < 0; u_y = 0 at y = 0 where x >= 0
        u = sqrt((sqrt(x^2 + y^2) + x)/2) elsewhere"""
    check(text, u=lambda x, y: sqrt(x + 1j * y).real)


def test_thin_ring(check):
    text = """bore = disk((0, 0), 0.99); (x, y) in disk((0, 0), 1) - bore; laplace(u) = 0; dn(u) = 0 on bore
        u = x elsewhere"""
    check(text, u=lambda x, y: x * (1 + 0.99**2 / (x**2 + y**2)) / (1 + 0.99**2))


def test_round_inclusion_with_a_high_contrast(check):
    text = """x in [-1, 1]; y in [-1, 1]; k = 1e4 if inside(disk((0, 0), 0.4)) else 1; div(k*grad(u)) = 0
        u = x*(1 - 9999/10001*0.16/(x^2 + y^2)) on boundary"""
    check(text, u=lambda x, y: x * (1 - 9999 / 10001 * 0.16 / np.maximum(x**2 + y**2, 0.16)))


def test_insulating_core_that_makes_heat(check):
    text = """(x, y) in disk((0, 0), 2); core = disk((0, 0), 1); k = 1e-4 if inside(core) else 1
        -div(k*grad(u)) = 4; u = 0 on boundary"""
    check(text, u=lambda x, y: np.where(hypot(x, y) < 1, 3 + 1e4 * (1 - x**2 - y**2), 4 - x**2 - y**2))


def test_cable_with_its_source_in_the_conductor(check):
    text = """(x, y) in disk((0, 0), 0.01); k = 400 if x^2 + y^2 < 0.004^2 else 0.2
        q = 1e5 if x^2 + y^2 < 0.004^2 else 0; div(k*grad(T)) + q = 0; -k*dn(T) = 10*(T - 293) on boundary"""

    def exact(x, y):
        r = hypot(x, y)
        return 301 + 4 * log(0.01 / np.maximum(r, 0.004)) + 62.5 * np.maximum(1.6e-5 - r**2, 0)

    check(text, T=exact)


def test_curved_interface_in_time(check):
    text = """(x, y) in disk((0, 0), 1); t in [0, 1]; core = disk((0, 0), 0.5); k = 1e4 if inside(core) else 1
        s = x^2 + y^2 - 0.25; u_t = div(k*grad(u)) - exp(-t)*(s/k + 5); u = s/k + 1 at t = 0
        u = 1.75*exp(-t) on boundary"""
    check(text, u=lambda x, y, t: exp(-t) * (1 + (x**2 + y**2 - 0.25) / np.where(hypot(x, y) < 0.5, 1e4, 1)))


def test_two_bodies_brought_into_contact(check):
    text = """x in [-0.5, 0.02]; t in [0, 20]; k = 400 if x < 0 else 0.2; C = 4e6 if x < 0 else 2e6; C*T_t = (k*T_x)_x
        T = (400 if x < 0 else 300) at t = 0; T_x = 0 on boundary"""
    contact = (4e4 * 400 + sqrt(4e5) * 300) / (4e4 + sqrt(4e5))

    def exact(x, t):
        depth = special.erf(abs(x) / sqrt(4 * np.where(x < 0, 1e-4, 1e-7) * t))
        return contact + (np.where(x < 0, 400, 300) - contact) * depth

    check(text, T=exact)


def test_wall_with_a_foil_in_it(check):
    text = """x in [0, 0.3]; k = 0.7 if x < 0.1 else (1e-4 if x < 0.1001 else 0.04); (k*T_x)_x = 0
        T(0) = 20; T(0.3) = -10"""
    resistance = np.cumsum([0, 0.1 / 0.7, 1, 0.1999 / 0.04])
    check(text, T=lambda x: 20 - 30 * np.interp(x, [0, 0.1, 0.1001, 0.3], resistance) / resistance[-1])


def test_wave_meets_a_slower_medium(check):
    text = """x in [-2, 1]; t in [0, 1.5]; k = 1 if x < 0 else 0.25; u_tt = (k*u_x)_x; u = exp(-50*(x + 1)^2) at t = 0
        u_t = 100*(x + 1)*exp(-50*(x + 1)^2) at t = 0; u = 0 on boundary"""

    def pulse(s):
        return exp(-50 * (s + 1) ** 2)

    check(text, u=lambda x, t: np.where(x < 0, pulse(x - t) + pulse(-x - t) / 3, 4 / 3 * pulse(2 * x - t)))


def test_point_source_in_time(check):
    text = "x in [-1, 1]; t in [0, 1]; u_t = 0.01*u_xx + delta(x - 0.1); u = 0 at t = 0; u = 0 on boundary"

    def exact(x, t):
        s = abs(x - 0.1) / sqrt(0.04 * t)
        return sqrt(100 * t) * (exp(-(s**2)) / sqrt(pi) - s * special.erfc(s))

    check(text, u=exact)


def test_sound_scattered_by_a_cylinder(check):
    ratio = 8 * special.h1vp(2, 16) / special.hankel1(2, 16)
    text = f"""rod = disk((0, 0), 0.5); (x, y) in disk((0, 0), 2) - rod; complex field p; laplace(p) + 64*p = 0
        p = 4*(x^2 - y^2) on rod; dn(p) = ({ratio.real} + {ratio.imag}j)*p elsewhere"""
    check(text, p=lambda x, y: special.hankel1(2, 8 * hypot(x, y)) / special.hankel1(2, 4) * cos(2 * np.arctan2(y, x)))


def test_plane_wave_through_absorbing_walls(check):
    text = """x in [0, 1]; y in [0, 1]; complex field p; g = exp(1j*(30*x + 40*y)); laplace(p) + 2500*p = 0
        dn(p) - 50j*p = 1j*(dot(normal, (30, 40)) - 50)*g on boundary"""
    check(text, p=lambda x, y: exp(1j * (30 * x + 40 * y)))


def test_skin_effect_in_a_wire(check):
    text = "r in [0, 5e-3]; cylindrical r; complex field J; laplace(J) = 5e7j*J; J = 1 at r = 5e-3"
    check(text, J=lambda r: special.iv(0, sqrt(5e7j) * r) / special.iv(0, sqrt(5e7j) * 5e-3))


def test_axisymmetric_rod(check):
    text = """r in [0, 1]; z in [0, 2]; cylindrical r, z; laplace(u) = 0; u = 0 at r = 1; u = 1 - r^2 at z = 0
        u_z = 0 at z = 2"""
    k = special.jn_zeros(0, 200)[:, None]
    check(
        text,
        u=lambda r, z: np.sum(
            8 * special.j0(k * r) / k**3 / special.j1(k) * (exp(-k * z) + exp(k * (z - 4))) / (1 + exp(-4 * k)), 0
        ),
    )


def test_polar_disk(check):
    text = """r in [0, 1]; theta in [0, 2*pi] periodic; cylindrical r, theta; laplace(u) = -4
        u = cos(theta) + sin(3*theta) at r = 1"""
    check(text, u=lambda r, theta: 1 - r**2 + r * cos(theta) + r**3 * sin(3 * theta))


def test_stokes_flow_with_no_pressure_level(solve):
    text = """(x, y) in disk((0, 0), 1); field u, v, p; U = (u, v); grad(p) = laplace(U); div(U) = 0
        U = (20*x*y^3, 5*x^4 - 5*y^4) on boundary"""
    solved = solve(text)
    x, y = np.random.default_rng(0).uniform(-0.7, 0.7, (2, 200))
    assert solved.converged
    assert solved.evaluate("u", x=x, y=y) == pytest.approx(20 * x * y**3, abs=1e-3)
    assert np.ptp(solved.evaluate("p", x=x, y=y) - 60 * x**2 * y + 20 * y**3) < 1e-2


def test_water_in_a_long_microchannel(check):
    text = """x in [0, 5e-3]; y in [0, 1e-4]; field u, v, p; U = (u, v)
        1000*dot(U, grad(U)) + grad(p) = 1e-3*laplace(U)
        div(U) = 0; U = (4e6*y*(1e-4 - y), 0) at x = 0; U = (0, 0) at y = 0; U = (0, 0) at y = 1e-4
        p = 101325 at x = 5e-3; v = 0 at x = 5e-3"""
    check(text, u=lambda x, y: 4e6 * y * (1e-4 - y), p=lambda x, y: 101325 + 8e3 * (5e-3 - x))


def test_flow_between_turning_cylinders(check):
    text = """shaft = disk((0, 0), 1); (x, y) in disk((0, 0), 2) - shaft; field u, v, p; U = (u, v)
        dot(U, grad(U)) + grad(p) = 0.02*laplace(U); div(U) = 0; U = (-y, x) on shaft; U = (0, 0) elsewhere
        mean(p) = 0"""
    check(text, u=lambda x, y: -y * (4 / (x**2 + y**2) - 1) / 3, v=lambda x, y: x * (4 / (x**2 + y**2) - 1) / 3)


def test_heated_cavity(solve):
    text = """x in [0, 1]; y in [0, 1]; field u, v, p, T; U = (u, v); div(U) = 0; dot(U, grad(T)) = laplace(T)
        dot(U, grad(U)) + grad(p) = 0.71*laplace(U) + (0, 0.71*1e4*T); U = (0, 0) on boundary; mean(p) = 0
        T = 1 at x = 0; T = 0 at x = 1; dn(T) = 0 elsewhere"""
    solved = solve(text, tol=1e-3)
    assert solved.converged
    assert solved.evaluate("mean(u*T - T_x)") == pytest.approx(2.2448, rel=3e-3)  # the published Nusselt number


def test_stress_at_a_hole(solve):
    text = """hole = disk((0, 0), 1); (x, y) in box((0, 0), (5, 5)) - hole; field u, v; U = (u, v)
        stress = 1.6e11*sym(grad(U)) + 1.2e11*div(U)*identity; div(stress) = (0, 0)
        q = 1/(x^2 + y^2); a = atan2(y, x)
        sxx = 1 - q*(1.5*cos(2*a) + cos(4*a)) + 1.5*q^2*cos(4*a); syy = -q*(0.5*cos(2*a) - cos(4*a)) - 1.5*q^2*cos(4*a)
        sxy = -q*(0.5*sin(2*a) + sin(4*a)) + 1.5*q^2*sin(4*a)
        dot(normal, stress) = (0, 0) on hole
        dot(normal, stress) = (1e6*sxx, 1e6*sxy) at x = 5; dot(normal, stress) = (1e6*sxy, 1e6*syy) at y = 5
        u = 0 at x = 0; v_x = 0 at x = 0; v = 0 at y = 0; u_y = 0 at y = 0"""
    solved = solve(text)
    assert solved.converged
    assert solved.evaluate("2.8e11*u_x + 1.2e11*v_y", x=0, y=1) == pytest.approx(3e6, rel=3e-3)


def test_slender_cantilever_as_a_solid(solve):
    text = """x in [0, 1]; y in [0, 0.05]; field u, v; U = (u, v); stress = 2e11*sym(grad(U)); div(stress) = (0, 8e4)
        U = (0, 0) at x = 0; dot(normal, stress) = (0, 0) elsewhere"""
    solved = solve(text)
    bending, shear = 4e3 / (8 * 2e11 * 0.05**3 / 12), 4e3 / (2 * 5 / 6 * 1e11 * 0.05)
    assert solved.evaluate("v", x=1, y=0.025) == pytest.approx(-bending - shear, rel=1e-3)
    assert solved.converged


def test_clamped_round_plate(check):
    text = "(x, y) in disk((0, 0), 0.5); 2e4*laplace(laplace(w)) = 1e3; w = 0 on boundary; dn(w) = 0 on boundary"
    check(text, w=lambda x, y: (0.25 - x**2 - y**2) ** 2 / 1280)


def test_clamped_square_plate(solve):
    solved = solve("x in [0, 1]; y in [0, 1]; laplace(laplace(w)) = 1; w = 0 on boundary; dn(w) = 0 on boundary")
    assert solved.converged
    assert solved.evaluate("w", x=0.5, y=0.5) == pytest.approx(1.265319e-3, rel=1e-4)


def test_soap_film(check):
    text = """x in [-1.4, 1.4]; y in [-1.4, 1.4]; div(grad(u)/sqrt(1 + u_x^2 + u_y^2)) = 0
        u = log(cos(y)/cos(x)) on boundary"""
    check(text, u=lambda x, y: log(cos(y) / cos(x)))


def test_outflow_layers_in_two_dimensions(check):
    text = """x in [0, 1]; y in [0, 1]; u_x + u_y = 0.002*laplace(u)
        u = (1 - exp(500*(x - 1)))*(1 - exp(500*(y - 1))) on boundary"""
    check(text, u=lambda x, y: (1 - exp(500 * (x - 1))) * (1 - exp(500 * (y - 1))))


def test_lowest_note_of_a_drum(solve):
    text = (
        """(x, y) in disk((0, 0), 1); unknown k ~ 5; laplace(u) + k*u = 0; u = 0 on boundary; u = 1 at x = 0, y = 0"""
    )
    solved = solve(text)
    assert solved.converged
    assert solved.unknowns["k"].value == pytest.approx(special.jn_zeros(0, 1)[0] ** 2, rel=1e-4)


def test_decaying_vortices(check):
    text = """x in [0, 2*pi] periodic; y in [0, 2*pi] periodic; t in [0, 2]; field u, v, p; U = (u, v)
        U_t + dot(U, grad(U)) + grad(p) = 0.05*laplace(U); div(U) = 0; mean(p) = 0
        U = (sin(x)*cos(y), -cos(x)*sin(y)) at t = 0"""
    check(
        text,
        u=lambda x, y, t: sin(x) * cos(y) * exp(-0.1 * t),
        p=lambda x, y, t: (cos(2 * x) + cos(2 * y)) / 4 * exp(-0.2 * t),
    )
