"""Fits to noisy readings, against SciPy's least squares on a closed form or a classical integration."""

import numpy as np
import pytest
from numpy import cos, exp, hypot, log, pi, sin, sinh, sqrt
from scipy import special
from scipy.integrate import solve_ivp

from symbolic_pinn.errors import IllPosedError
from symbolic_pinn.solver.inverse.reduced import ForwardModel


def scattered(count, **ranges):
    rng = np.random.default_rng(1)
    return {name: rng.uniform(*ends, count) for name, ends in ranges.items()}


def noisy(values, sigma):
    return values + sigma * np.random.default_rng(2).standard_normal(np.shape(values))


def misfit(found, truth):
    return sqrt(np.mean((found - truth) ** 2) / np.mean(truth**2))


def test_damped_oscillator_without_guesses(fit):
    def model(t, c, k):
        rate = sqrt(k - c**2 / 4)
        return exp(-c * t / 2) * (cos(rate * t) + c / 2 / rate * sin(rate * t))

    text = "t in [0, 10]; y'' + c*y' + k*y = 0; y(0) = 1; y'(0) = 0"
    fit(text, "y", {"t": np.linspace(0, 10, 300)}, model, 0.05, c=0.4, k=170)


def test_oscillator_with_no_initial_conditions(fit):
    def model(t, c, k, _a, _b):
        rate = sqrt(k - c**2 / 4)
        return exp(-c * t / 2) * (_a * cos(rate * t) + _b * sin(rate * t))

    text = "t in [0, 0.05]; y'' + c*y' + k*y = 0"
    fit(text, "y", {"t": np.linspace(0, 0.05, 300)}, model, 5e-5, c=50, k=2e6, _a=1e-3, _b=5e-4)


def test_frequency_of_a_forcing(fit):
    def model(t, A, w):
        return A * (sin(w * t) - w * cos(w * t) + w * exp(-t)) / (1 + w**2)

    fit(
        "t in [0, 20]; unknown A, w > 0; y' + y = A*sin(w*t); y(0) = 0",
        "y",
        {"t": np.linspace(0, 20, 200)},
        model,
        0.02,
        A=3,
        w=4.3,
    )


def test_predators_seen_only_through_their_prey(fit, march):
    def model(t, a, b, c, d):
        return march(lambda t, y: [a * y[0] - b * y[0] * y[1], d * y[0] * y[1] - c * y[1]], [30, 4], t)[0]

    text = "t in [0, 30]; unknown a, b, c, d > 0; H' = a*H - b*H*L; L' = d*H*L - c*L; H(0) = 30; L(0) = 4"
    fit(text, "H", {"t": np.linspace(0, 30, 90)}, model, 2, a=0.55, b=0.028, c=0.8, d=0.024)


def test_nerve_model_without_guesses(fit, march):
    def model(t, a, b, c):
        return march(lambda t, y: [c * (y[0] - y[0] ** 3 / 3 + y[1]), -(y[0] - a + b * y[1]) / c], [-1, 1], t)[0]

    text = "t in [0, 20]; V' = c*(V - V^3/3 + R); R' = -(V - a + b*R)/c; V(0) = -1; R(0) = 1"
    fit(text, "V", {"t": np.linspace(0, 20, 200)}, model, 0.1, a=0.2, b=0.2, c=3)


def test_outbreak_with_an_unknown_seed(fit, march):
    def model(t, beta, gamma, I0):
        return march(lambda t, y: [-beta * y[0] * y[1], beta * y[0] * y[1] - gamma * y[1]], [1e6, I0], t)[1]

    text = "t in [0, 120]; unknown beta, gamma, I0 > 0; S' = -beta*S*I; I' = beta*S*I - gamma*I; S(0) = 1e6; I(0) = I0"
    fit(text, "I", {"t": np.linspace(0, 120, 61)}, model, 3000, beta=3e-7, gamma=0.1, I0=20)


def test_drug_absorption(fit):
    def model(t, ka, ke, V):
        return 320 * ka / V / (ka - ke) * (exp(-ke * t) - exp(-ka * t))

    text = """t in [0, 24]; unknown ka ~ 1; unknown ke ~ 0.1; unknown V > 0; field g, c
        g' = -ka*g; c' = ka*g/V - ke*c; g(0) = 320; c(0) = 0"""
    fit(text, "c", {"t": np.geomspace(0.25, 24, 12)}, model, 0.3, ka=1.5, ke=0.08, V=32)


def test_activation_energy_from_a_heating_ramp(fit):
    def model(t, A, E):
        def antiderivative(T):
            return T * special.expn(2, E / 8.314 / T)

        return exp(-A / 0.1 * (antiderivative(400 + 0.1 * t) - antiderivative(400)))

    text = "t in [0, 3000]; unknown A, E > 0; m' = -A*exp(-E/(8.314*(400 + 0.1*t)))*m; m(0) = 1"
    fit(text, "m", {"t": np.linspace(0, 3000, 100)}, model, 0.003, A=1e9, E=1.2e5)


def test_size_and_position_of_a_load(fit):
    def model(x, P, a):
        near, far = np.minimum(x, a), 4 - np.maximum(x, a)
        return P * near * far * (16 - near**2 - far**2) / (24 * 2e6)

    text = """x in [0, 4]; unknown P; unknown a in [0, 4]; 2e6*w'''' = P*delta(x - a); w = 0 on boundary
        w'' = 0 on boundary"""
    fit(text, "w", {"x": np.linspace(0.2, 3.8, 19)}, model, 2e-5, P=5000, a=1.3)


def test_tiny_diffusivity_from_a_depth_profile(fit):
    def model(x, t, D, cs):
        return cs * special.erfc(x / sqrt(4 * D * t))

    text = "x in [0, 5e-6]; t in [0, 3600]; c_t = D*c_xx; c = 0 at t = 0; c = cs at x = 0; c = 0 at x = 5e-6"
    fit(text, "c", {"x": np.linspace(0, 2e-6, 40), "t": np.full(40, 3600.0)}, model, 1e22, D=5e-17, cs=1e24)


def test_diffusivity_from_total_uptake(fit):
    def model(t, D):
        n = np.arange(1, 200, 2)[:, None] * pi
        return 1 - np.sum(8 / n**2 * exp(-D * n**2 * t / 1e-6), 0)

    text = "x in [0, 1e-3]; t in [0, 5000]; c_t = D*c_xx; c = 0 at t = 0; c = 1 on boundary"
    fit(text, "mean(c)", {"t": np.linspace(100, 5000, 30)}, model, 0.01, D=6e-11)


def test_wave_speed_without_a_guess(fit):
    text = """x in [0, 1]; t in [0, 0.02]; unknown c > 0; u_tt = c^2*u_xx; u = 0 on boundary; u = sin(pi*x) at t = 0
        u_t = 0 at t = 0"""
    fit(text, "u", scattered(150, x=(0, 1), t=(0, 0.02)), lambda x, t, c: sin(pi * x) * cos(pi * c * t), 0.05, c=340)


def test_speed_of_a_front(fit):
    text = """x in [-10, 20]; t in [0, 10]; unknown D, r > 0; u_t = D*u_xx + r*u*(1 - u)*(u - 0.25)
        u = 1/(1 + exp(x*sqrt(r/(2*D)))) at t = 0; u_x = 0 on boundary"""

    def model(x, t, D, r):
        return special.expit(-sqrt(r / 2 / D) * (x - sqrt(r * D / 8) * t))

    fit(text, "u", scattered(200, x=(-10, 20), t=(0, 10)), model, 0.02, D=1, r=4)


def test_two_diffusivities_in_a_plate(fit):
    text = """x in [0, 1]; y in [0, 1]; t in [0, 1]; field u; u_t = a*u_xx + b*u_yy; u = 0 on boundary
        u = sin(pi*x)*(sin(pi*y) + sin(2*pi*y)) at t = 0"""

    def model(x, y, t, a, b):
        return sin(pi * x) * sum(sin(n * pi * y) * exp(-(a + n * n * b) * pi**2 * t) for n in (1, 2))

    fit(text, "u", scattered(200, x=(0, 1), y=(0, 1), t=(0, 1)), model, 0.01, a=0.1, b=0.03)


def test_readings_stand_in_for_a_hidden_wall(solve):
    at = scattered(100, x=(0, 1), y=(0, 1))
    u = sin(pi * at["x"]) * sinh(pi * at["y"]) / sinh(pi)
    text = """x in [0, 1]; y in [0, 1]; laplace(u) = 0; u = 0 at x = 0; u = 0 at x = 1; u = 0 at y = 0
        data "readings.csv" """
    solved = solve(text, {**at, "u": noisy(u, 0.01)})
    grid = scattered(2000, x=(0, 1), y=(0, 1))
    assert misfit(solved.evaluate("u", **grid), sin(pi * grid["x"]) * sinh(pi * grid["y"]) / sinh(pi)) < 0.05
    assert solved.converged


def test_unknown_forcing_in_time(solve):
    t = np.linspace(0, 10, 200)
    text = """t in [0, 10]; unknown q(t); y' + y = q; y(0) = 0; data "readings.csv" """
    solved = solve(text, {"t": t, "y": noisy((sin(t) - cos(t) + exp(-t)) / 2, 0.01)})
    assert misfit(solved.evaluate("q", t=t[10:-10]), sin(t[10:-10])) < 0.05
    assert solved.converged


def test_unknown_heat_flux_from_a_buried_sensor(solve):
    t, n = np.linspace(0.01, 2, 150), np.arange(1, 300)[:, None] * pi
    modes = 2 * cos(0.2 * n) * (n**2 * sin(3 * t) - 3 * cos(3 * t) + 3 * exp(-(n**2) * t)) / (n**4 + 9)
    text = """x in [0, 1]; t in [0, 2]; unknown q(t); u_t = u_xx; u = 0 at t = 0; -u_x = q at x = 0; u_x = 0 at x = 1
        data "readings.csv": x = 0.2, u = "u" """
    solved = solve(text, {"t": t, "u": noisy((1 - cos(3 * t)) / 3 + modes.sum(0), 0.005)})
    assert misfit(solved.evaluate("q", t=t[5:-10]), sin(3 * t[5:-10])) < 0.05
    assert solved.converged


def test_unknown_source_in_space(solve):
    at = scattered(300, x=(0, 1), t=(0, 1))
    u = sum(sin(n * pi * at["x"]) * (1 - exp(-0.1 * (n * pi) ** 2 * at["t"])) / (0.1 * (n * pi) ** 2) for n in (1, 2))
    text = """x in [0, 1]; t in [0, 1]; unknown f(x); u_t = 0.1*u_xx + f; u = 0 at t = 0; u = 0 on boundary
        data "readings.csv" """
    solved, x = solve(text, {**at, "u": noisy(u, 0.005)}), np.linspace(0.1, 0.9, 50)
    assert misfit(solved.evaluate("f", x=x), sin(pi * x) + sin(2 * pi * x)) < 0.05
    assert solved.converged


def test_unknown_conductivity_map(solve):
    at = scattered(400, x=(0, 1), y=(0, 1))
    text = """x in [0, 1]; y in [0, 1]; unknown k(x, y) > 0; div(k*grad(u)) = 0; u = 0 at x = 0; u_y = 0 at y = 0
        u_y = 0 at y = 1; k*u_x = 1 + y at x = 1; data "readings.csv" """
    solved = solve(text, {**at, "u": noisy(log(1 + at["x"]), 0.001)})
    inner = scattered(200, x=(0.1, 0.9), y=(0.1, 0.9))
    assert misfit(solved.evaluate("k", **inner), (1 + inner["x"]) * (1 + inner["y"])) < 0.05
    assert solved.converged


def test_unknown_diffusivity_law_in_time(solve):
    at = scattered(300, x=(0, 1), t=(0, 1))
    text = """x in [0, 1]; t in [0, 1]; unknown k(u) > 0; u_t = (k(u)*u_x)_x; g = (1 + x)^2/(10 - 6*t)
        u = g at t = 0; u = g at x = 0; k(u)*u_x = g*g_x at x = 1; data "readings.csv" """
    u = (1 + at["x"]) ** 2 / (10 - 6 * at["t"])
    solved = solve(text, {**at, "u": noisy(u, 0.0005)})
    assert misfit(solved.evaluate("k(u)", **at), u) < 0.1
    assert solved.converged


def test_only_a_product_is_determined(solve):
    t = np.linspace(0, 5, 50)
    solved = solve(
        """t in [0, 5]; y' = -a*b*y; y(0) = y0; data "readings.csv" """, {"t": t, "y": noisy(2 * exp(-t), 0.01)}
    )
    assert [solved.unknowns[name].identifiable for name in ("a", "b", "y0")] == [False, False, True]
    assert solved.unknowns["a"].value * solved.unknowns["b"].value == pytest.approx(1, rel=0.02)


def test_surface_cooling_of_a_thick_block(fit):
    def model(x, t, a, h):
        s = x / sqrt(4 * a * t)
        return 900 - 600 * (special.erfc(s) - exp(-(s**2)) * special.erfcx(s + h / 30 * sqrt(a * t)))

    text = """x in [0, 0.2]; t in [0, 60]; unknown a, h > 0; T_t = a*T_xx; T = 900 at t = 0; T_x = 0 at x = 0.2
        30*T_x = h*(T - 300) at x = 0"""
    at = {"x": np.repeat([0.002, 0.01], 30), "t": np.tile(np.linspace(2, 60, 30), 2)}
    fit(text, "T", at, model, 1, a=8e-6, h=3000)


def test_swinging_pendulum_with_an_unknown_start(fit, march):
    def model(t, c, k, a0):
        return march(lambda t, s: [s[1], -c * s[1] - k * sin(s[0])], [a0, 0], t)[0]

    text = "t in [0, 20]; a'' + c*a' + k*sin(a) = 0; a(0) = a0; a'(0) = 0"
    fit(text, "a", {"t": np.linspace(0, 20, 400)}, model, 0.03, c=0.1, k=25, a0=2.2)


def test_enzyme_constants(fit):
    def model(t, V, K):
        return K * special.wrightomega(log(1e-3 / K) + (1e-3 - V * t) / K).real

    text = "t in [0, 900]; s' = -V*s/(K + s); s(0) = 1e-3"
    fit(text, "s", {"t": np.linspace(0, 900, 40)}, model, 5e-6, V=2e-6, K=2e-4)


def test_order_of_a_reaction(fit):
    def model(t, k, n):
        return (50 ** (1 - n) + (n - 1) * k * t) ** (1 / (1 - n))

    fit("t in [0, 200]; c' = -k*c^n; c(0) = 50", "c", {"t": np.linspace(0, 200, 40)}, model, 0.3, k=2e-3, n=1.7)


def test_sigmoid_growth_with_four_unknowns(fit):
    def model(t, r, K, m, y0):
        return K / (1 + ((K / y0) ** m - 1) * exp(-r * m * t)) ** (1 / m)

    text = "t in [0, 15]; y' = r*y*(1 - (y/K)^m); y(0) = y0"
    fit(text, "y", {"t": np.linspace(1, 15, 30)}, model, 5, r=0.6, K=700, m=1.3, y0=12)


def test_viscosity_from_clean_samples_alone(solve):
    at = scattered(1000, x=(0, 2), t=(0, 1))
    mode = exp(-0.05 * pi**2 * at["t"])
    u = 0.1 * pi * mode * sin(pi * at["x"]) / (1.1 + mode * cos(pi * at["x"]))
    solved = solve("""x in [0, 2]; t in [0, 1]; u_t + a*u*u_x = nu*u_xx; data "readings.csv" """, {**at, "u": u})
    assert [solved.unknowns[name].value for name in ("a", "nu")] == pytest.approx([1, 0.05], rel=1e-3)
    assert solved.converged


def test_diffusivity_with_no_initial_profile(solve):
    at = {"x": np.repeat([0.25, 0.5, 0.75], 60), "t": np.tile(np.linspace(0, 10, 60), 3)}
    u = noisy(exp(-2 * at["x"]) * cos(2 * at["t"] - 2 * at["x"]), 0.005)
    text = """x in [0, 1]; t in [0, 10]; u_t = D*u_xx; u = exp(-2*x)*cos(2*t - 2*x) on boundary; data "readings.csv" """
    solved = solve(text, {**at, "u": u})
    assert abs(solved.unknowns["D"].value - 0.25) < 4 * solved.unknowns["D"].stderr < 0.01
    assert solved.converged


def test_film_coefficient_of_a_pipe(fit):
    def model(x, y, h):
        return 400 - 100 * log(hypot(x, y) / 0.5) / (log(2) + 2 / h)

    text = """bore = disk((0, 0), 0.5); (x, y) in disk((0, 0), 1) - bore; laplace(T) = 0; T = 400 on bore
        -2*dn(T) = h*(T - 300) elsewhere"""
    fit(text, "T", scattered(20, x=(0.5, 0.8), y=(-0.5, 0.5)), model, 0.3, h=7)


def test_conductivity_of_an_inclusion(fit):
    def model(x, y, k1):
        contrast = (k1 - 1) / (k1 + 1) * 0.25
        return x * (1 - contrast / np.maximum(x**2 + y**2, 0.25)) / (1 - contrast)

    text = """(x, y) in disk((0, 0), 1); unknown k1 > 0; k = k1 if inside(disk((0, 0), 0.5)) else 1
        div(k*grad(u)) = 0; u = x on boundary"""
    fit(text, "u", scattered(50, x=(-0.7, 0.7), y=(-0.7, 0.7)), model, 0.005, k1=6)


def test_readings_stand_in_for_all_conditions(solve):
    at = scattered(400, x=(0, 1), t=(0, 1))
    u = exp(-0.8 * at["t"]) * sin(4 * at["x"] + 1) + at["x"]
    solved = solve('x in [0, 1]; t in [0, 1]; u_t = D*u_xx; data "readings.csv"', {**at, "u": noisy(u, 0.01)})
    assert abs(solved.unknowns["D"].value - 0.05) < 4 * solved.unknowns["D"].stderr < 0.005
    assert misfit(solved.evaluate("u", **at), u) < 0.01
    assert solved.converged


def test_unknown_growth_law(solve):
    t = np.linspace(0, 10, 150)
    text = """t in [0, 10]; unknown g(y); y' = g(y); y(0) = 20; data "readings.csv" """
    y = 1000 / (1 + 49 * exp(-0.8 * t))
    solved = solve(text, {"t": t, "y": noisy(y, 5)})
    assert misfit(solved.evaluate("g(y)", t=t), 0.8 * y * (1 - y / 1000)) < 0.05
    assert solved.converged


def test_viscosity_from_noisy_samples_alone(solve):
    at = scattered(1000, x=(0, 2), t=(0, 1))
    mode = exp(-0.05 * pi**2 * at["t"])
    u = noisy(0.1 * pi * mode * sin(pi * at["x"]) / (1.1 + mode * cos(pi * at["x"])), 0.003)
    solved = solve("""x in [0, 2]; t in [0, 1]; u_t + a*u*u_x = nu*u_xx; data "readings.csv" """, {**at, "u": u})
    assert [solved.unknowns[name].value for name in ("a", "nu")] == pytest.approx([1, 0.05], rel=0.05)
    assert solved.converged


def test_a_condition_on_an_unknown_function_fixes_its_factor(solve):
    x = np.linspace(0, 1, 50)
    text = """x in [0, 1]; unknown k(x) > 0; (k*u_x)_x = 0; u(0) = 0; u(1) = 1; k(0) = 1; data "readings.csv" """
    solved = solve(text, {"x": x, "u": noisy(np.log2(1 + x), 1e-4)})
    assert solved.converged
    assert solved.evaluate("k(x)", x=x) == pytest.approx(1 + x, rel=0.02)


def test_bands_cover_an_initial_profile_that_only_the_readings_give(solve):
    at = scattered(300, x=(0, 1), t=(0, 1))
    u = noisy(sin(pi * at["x"]) * exp(-0.1 * pi**2 * at["t"]), 0.02)
    solved = solve(
        """x in [0, 1]; t in [0, 1]; u_t = k*u_xx; u = 0 on boundary; data "readings.csv" """, {**at, "u": u}
    )
    x = np.linspace(0.1, 0.9, 9)
    early, late = (solved.stderr("u", x=x, t=t) for t in (0, 0.5))
    assert (abs(solved.evaluate("u", x=x, t=0) - sin(pi * x)) < 3 * early).all()
    assert (early > 3 * late).all() and (late < 0.004).all()


def test_a_second_fit_that_is_just_as_good_is_named(solve):
    t = np.linspace(0.25, 24, 30)
    level = noisy(100 / 38 * 1.3 / 1.19 * (exp(-0.11 * t) - exp(-1.3 * t)), 0.02)
    text = """t in [0, 24]; unknown ka, ke, V > 0; gut' = -ka*gut; c' = ka*gut/V - ke*c; gut(0) = 100; c(0) = 0
        data "readings.csv" """
    solved = solve(text, {"t": t, "c": level})
    assert sorted(solved.unknowns[name].value for name in ("ka", "ke")) == pytest.approx([0.11, 1.3], rel=0.05)
    assert any("guess" in note and "ka = " in note for note in solved.notes)


def test_a_load_at_an_unknown_place(solve):
    x = np.linspace(0, 1, 40)
    readings = {"x": x, "u": noisy(np.where(x < 0.37, 0.63 * x, 0.37 * (1 - x)), 0.002)}
    text = """x in [0, 1]; unknown a ~ 0.5 in [0.1, 0.9]; u'' = -delta(x - a); u(0) = 0; data "readings.csv" """
    for rest in ("", "; u(1) = 0"):
        assert solve(text + rest, readings).unknowns["a"].value == pytest.approx(0.37, abs=0.005)
    with pytest.raises(IllPosedError, match="`a` places a load"):
        solve(text.replace("u(0)", "u(0.2)"), readings)


def test_a_fully_observed_ode_with_good_guesses_needs_few_solves(solve, monkeypatch):
    t, calls, predict = np.linspace(0, 15, 60), [], ForwardModel.predict
    exact = solve_ivp(
        lambda _, y: [y[0] * (1.1 - 0.4 * y[1]), y[1] * (0.1 * y[0] - 0.5)], (0, 15), [10, 2], t_eval=t, rtol=1e-8
    )
    prey, predators = np.random.default_rng(0).normal(exact.y, 0.1)
    monkeypatch.setattr(ForwardModel, "predict", lambda *arguments: calls.append(1) or predict(*arguments))
    text = "t in [0, 15]; unknown a ~ 0.9, b ~ 0.3, c ~ 0.6, d ~ 0.15; H' = H*(a - b*L); L' = L*(d*H - c); H(0) = 10"
    found = solve(f'{text}; L(0) = 2; data "readings.csv"', {"t": t, "H": prey, "L": predators})
    assert found.unknowns["a"].value == pytest.approx(1.1, rel=0.02) and len(calls) <= 12
