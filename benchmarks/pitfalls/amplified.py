"""Problems that amplify small errors: regrowth, instability, chaos, backward diffusion and slender bending."""

from __future__ import annotations

import numpy as np
from numpy import cos, exp, log, pi, sin
from scipy.linalg import expm
from scipy.special import expit

from pitfalls.sketch import Sketch, path


def regrowth(rng: np.random.Generator) -> Sketch:
    """A population falls by up to twenty decades, and returns."""
    p = Sketch(rng, "t", (1, 8), absolute="u")
    depth, turn = p.number(10, 45), p.number(0.2, 0.4)
    if p.variant("switch", "smooth") == "switch":
        rate, gain = f"{depth}/{turn}*(-1 if T < {turn} else 1)", lambda t: depth * (abs(t / turn - 1) - 1)
    else:
        rate, gain = f"2*{depth}*(T - {turn})/{turn}^2", lambda t: depth * ((t / turn - 1) ** 2 - 1)
    return p.solved(f"U_t = {rate}*U*(1 - U)\nU = 0.5 at T = 0", lambda t: expit(gain(t)))


def epidemic(rng: np.random.Generator) -> Sketch:
    """A second wave after a lockdown. The reference integrates logarithms."""
    p = Sketch(rng, "t", (1, 8), "uv", absolute="v")
    recovery, seed, lifted = p.number(40, 120), p.decades(1e-8, 1e-3), p.number(0.3, 0.5)

    def slope(t: float, y: np.ndarray) -> tuple[float, float]:
        contact = recovery * (0.2 if 0.03 < t < lifted else 4)
        return -contact * exp(y[1]), contact * exp(y[0]) - recovery

    lines = f"""
        contact = {recovery}*(0.2 if 0.03 < T < {lifted} else 4)
        U_t = -contact*U*V
        V_t = contact*U*V - {recovery}*V
        U = 1 at T = 0
        V = {seed} at T = 0"""
    return p.solved(lines, lambda t: exp(path(slope, [0, log(seed)], [0.03, lifted], max_step=0.01)(t)))


def spreading_regrowth(rng: np.random.Generator) -> Sketch:
    """The reference is cosine collocation, with only the relative error controlled."""
    p = Sketch(rng, "xt", (1, 6), absolute="u")
    depth, turn, D, ripple = p.number(10, 30), p.number(0.2, 0.4), p.decades(0.03, 0.3), p.number(0.05, 0.3)
    k, nodes = pi * np.arange(24), (np.arange(24) + 0.5) / 24
    analyse = np.linalg.inv(cos(np.outer(nodes, k)))
    second = cos(np.outer(nodes, k)) * -(k**2) @ analyse

    def slope(t: float, u: np.ndarray) -> np.ndarray:
        return D * second @ u + depth / turn * np.sign(t - turn) * u * (1 - u)

    values = path(slope, 0.5 + ripple * cos(pi * nodes), [turn], rtol=1e-10, atol=1e-100)
    lines = f"""
        U_t = {D}*U_xx + {depth}/{turn}*(-1 if T < {turn} else 1)*U*(1 - U)
        U = 0.5 + {ripple}*cos(pi*X) at T = 0
        U_x = 0 on boundary"""
    return p.solved(lines, lambda x, t: (analyse @ values(t) * cos(np.outer(k, x))).sum(axis=0))


def unstable_path(rng: np.random.Generator) -> Sketch:
    """A small seed grows beside a smooth solution, or topples a pendulum."""
    p = Sketch(rng, "t", (1, 5), absolute="u")
    seed = p.decades(1e-7, 1e-3)
    rate = float(f"{-log(seed):.4g}")
    if p.variant("linear", "pendulum") == "linear":
        lines = f"U_t = {rate}*(U - sin(5*T)) + 5*cos(5*T)\nU = {seed} at T = 0"
        return p.solved(lines, lambda t: sin(5 * t) + seed * exp(rate * t))
    exact = path(lambda t, y: (y[1], (1.7 * rate) ** 2 * sin(y[0])), [seed, 0], atol=1e-22)
    return p.solved(f"U_tt = (1.7*{rate})^2*sin(U)\nU = {seed} at T = 0\nU_t = 0 at T = 0", exact)


def unstable_mode(rng: np.random.Generator) -> Sketch:
    """A faint ripple outgrows a wave that decays: the linear Swift-Hohenberg equation, or a source near a wall."""
    p = Sketch(rng, "xt", (1, 4), absolute="u")
    seed, waves = p.decades(1e-7, 1e-3), int(rng.integers(3, 12))
    rate = float(f"{-log(seed):.4g}")
    if p.variant("ripple", "mean") == "mean":
        lines = f"""
            U_t = {rate}*(U_xx/({waves}*pi)^2*1.1 + U)
            U = cos({waves}*pi*X) + {seed} at T = 0
            U_x = 0 on boundary"""
        return p.solved(lines, lambda x, t: cos(waves * pi * x) * exp(-0.1 * rate * t) + seed * exp(rate * t))
    p.domain["x"] += " periodic"
    k, slow = 2 * pi * waves, rate * (1 - 1.4 * (1 - 1 / waves**2) ** 2)
    lines = f"""
        k = 2*pi*{waves}
        U_t = {rate}*(U - 1.4*(U + 2*U_xx/k^2 + U_xxxx/k^4))
        U = sin(2*pi*X) + {seed}*cos(k*X) at T = 0"""
    return p.solved(lines, lambda x, t: sin(2 * pi * x) * exp(slow * t) + seed * cos(k * x) * exp(rate * t))


def pulled_front(rng: np.random.Generator) -> Sketch:
    """Ablowitz and Zeppetella's wave of Fisher's equation, which grows out of a tail of up to 35 decades."""
    p = Sketch(rng, "xt", (1, 5), absolute="u")
    width, start, speed = p.decades(0.012, 0.05), p.number(0.1, 0.25), p.number(0.3, 0.6)
    lines = f"""
        wave = 1/(1 + exp((X - {start} - {speed}*T)/{width}))^2
        U_t = {speed}/5*({width}*U_xx + 6/{width}*U*(1 - U))
        U = wave at T = 0
        U = wave on boundary"""
    return p.solved(lines, lambda x, t: expit((start + speed * t - x) / width) ** 2)


def faint_resonance(rng: np.random.Generator) -> Sketch:
    """A load that moves a spring or a string by little in any one period, beside a slow drift."""
    p = Sketch(rng, "xt" if rng.random() < 0.5 else "t", (1, 4))
    rate, size = p.decades(100, 1000), p.decades(0.03, 0.3)
    shape, force = ("1", "(T - U)") if p.axes == "t" else ("sin(pi*X)", "U_xx/pi^2")
    lines = f"U_tt/{rate}^2 = {force} + 2*{size}/{rate}*cos({rate}*T)*{shape}\nU = 0 at T = 0\nU_t = 1 at T = 0"
    if p.axes == "t":
        return p.solved(lines, lambda t: t + size * t * sin(rate * t))
    return p.solved(f"{lines}\nU = T on boundary", lambda x, t: t + size * t * sin(rate * t) * sin(pi * x))


def chaos(rng: np.random.Generator) -> Sketch:
    """The spans are short enough for the reference, whose errors grow by up to 1e5."""
    if rng.random() < 0.5:
        p, span = Sketch(rng, "t", (1, 5), "uvw"), round(rng.uniform(4, 13), 1)
        p.feature, start = "Lorenz", [p.number(-10, 10), p.number(-10, 10), p.number(15, 30)]
        lines = f"U_t/{span} = 10*(V - U)\nV_t/{span} = U*(28 - W) - V\nW_t/{span} = U*V - 8/3*W"
        lines += "".join(f"\n{name} = {value} at T = 0" for name, value in zip("UVW", start, strict=True))

        def slope(t: float, y: np.ndarray) -> np.ndarray:
            return span * np.array([10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])

        return p.solved(lines, path(slope, start))
    p, span = Sketch(rng, "t", (1, 5)), round(rng.uniform(30, 80))
    p.feature, first = "Duffing", p.number(-1, 1)
    lines = f"""
        U_tt/{span}^2 + 0.3*U_t/{span} - U + U^3 = 0.5*cos(1.2*{span}*T)
        U = {first} at T = 0
        U_t = 0 at T = 0"""

    def forced(t: float, y: np.ndarray) -> np.ndarray:
        return span * np.array([y[1], y[0] - y[0] ** 3 - 0.3 * y[1] + 0.5 * cos(1.2 * span * t)])

    return p.solved(lines, path(forced, [first, 0]))


def backward_diffusion(rng: np.random.Generator) -> Sketch:
    """Ill-posed in each of its forms, so it need not converge. A faint ripple ends as large as the rest."""
    form = ("sign", "system", "final", "later", "Cauchy")[rng.integers(5)]
    p = Sketch(rng, "xt", (1, 6), "uv" if form == "system" else "u")
    p.feature, p.well_posed = form, False
    seed, waves = p.decades(1e-11, 1e-5), int(rng.integers(4, 20))
    k, gain = pi * waves, float(f"{-log(seed):.4g}")
    start = f"U = sin(pi*X) + {seed}*sin({waves}*pi*X) at T = {int(form == 'final')}\nU = 0 on boundary"
    equation = {
        "sign": "U_t = -D*U_xx",
        "system": "U_t = D*V_x\nV + U_x = 0",
        "final": "U_t = D*U_xx",
        "later": "U_t = D*(0.01 if T < 0.5 else -2.01)*U_xx",
        "Cauchy": f"U_tt + D*{gain}*U_xx = 0\nU_t = 0 at T = 0",
    }[form]

    def exact(x: np.ndarray, t: np.ndarray) -> np.ndarray:
        t = {"final": 1 - t, "later": np.maximum(-0.01 * t, 2.01 * t - 1.01)}.get(form, t)
        slow, fast = (np.cosh(gain * t * s) if form == "Cauchy" else exp(gain * t * s * s) for s in (1 / waves, 1))
        u = slow * sin(pi * x) + seed * fast * sin(k * x)
        return np.array([u, -slow * pi * cos(pi * x) - seed * fast * k * cos(k * x)])

    return p.solved(f"D = {gain}/({waves}*pi)^2\n{equation}\n{start}", exact)


def slender(rng: np.random.Generator) -> Sketch:
    """A strip in plane strain, up to 200 times as long as it is deep, that sags under a weight of sin(pi*x).

    Its ends are simply supported. Across it, the answer is a matrix exponential.
    """
    p = Sketch(rng, "xy", (1, 5), "uv", absolute="uv")
    depth, lame = p.decades(0.005, 0.2), p.number(0.5, 4)
    p.units["v"], p.units["y"] = p.units["u"], (p.units["y"][0], p.length * depth)
    p.domain["y"] = f"y in [{p.at('y', 0)}, {p.at('y', 1)}]"
    k, stiff = pi * depth, lame + 2
    # In units of the depth: the amplitudes of u, v, the shear stress and the normal stress, and a constant.
    system = np.array(
        [
            [0, -k, 1, 0, 0],
            [k * lame / stiff, 0, 0, 1 / stiff, 0],
            [k * k * (stiff - lame**2 / stiff), 0, 0, -k * lame / stiff, 0],
            [0, 0, k, 0, k**4],
            [0, 0, 0, 0, 0],
        ]
    )

    def exact(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        across = expm(system)
        term = np.array([*np.linalg.solve(across[2:4, :2], -across[2:4, 4]), 0, 0, 1])
        series = [term] + [term := system @ term / n for n in range(1, 25)]
        u, v = np.polynomial.polynomial.polyval(y, np.array(series))[:2]
        return np.array([u * cos(pi * x), v * sin(pi * x)])

    lines = f"""
        stress = length*(2*sym(grad((U, V))) + {lame}*div((U, V))*identity)
        length*div(stress) = (0, pi^4*{depth}^2*sin(pi*X))
        dot(normal, stress) = 0 elsewhere
        mean(U) = 0"""
    for end in (0, 1):
        lines += f"\nV = 0 at X = {end}\ndot((1, 0), dot(normal, stress)) = 0 at X = {end}"
    return p.solved(lines, exact)
