"""Kuramoto-Sivashinsky to 1e-3. The reference is the SciPy peer with 320 modes and rtol = 1e-10."""

import common
import numpy as np

L = 32 * np.pi
X, T = (np.arange(500) + 0.5) * L / 500, np.linspace(0, 50, 26)[1:]


@common.cached
def reference():
    return {"x": X, "t": T[:, None]}, with_scipy(320, 1e-10, "LSODA")()


def with_scipy(n=128, rtol=1e-5, method="LSODA"):
    """Derivatives by FFT."""
    from scipy.integrate import solve_ivp

    x, k = np.arange(n) * L / n, np.fft.rfftfreq(n, L / n) * 2 * np.pi

    def rate(t, u):
        return np.fft.irfft((k**2 - k**4) * np.fft.rfft(u) - 0.5j * k * np.fft.rfft(u * u))

    u = solve_ivp(rate, (0, 50), np.cos(x / 16) * (1 + np.sin(x / 16)), method, T, rtol=rtol, atol=rtol).y.T
    return lambda: {"u": common.fourier_at(u, L, X)}


def with_dedalus(n=128, steps=16):
    import dedalus.public as d3

    axis = d3.Coordinate("x")
    dist, basis = d3.Distributor(axis, dtype=float), d3.RealFourier(axis, n, (0, L), dealias=3 / 2)
    u, dx, x = dist.Field(name="u", bases=basis), lambda f: d3.Differentiate(f, axis), dist.local_grid(basis)
    problem = d3.IVP([u], namespace=dict(u=u, dx=dx))
    problem.add_equation("dt(u) + dx(dx(u)) + dx(dx(dx(dx(u)))) = -dx(u*u)/2")
    u["g"], solver, kept = np.cos(x / 16) * (1 + np.sin(x / 16)), problem.build_solver(d3.RK443), []
    for _ in T:
        for _ in range(steps):
            solver.step(T[0] / steps)
        kept.append(u["g", 1].copy())
    return lambda: {"u": common.fourier_at(np.array(kept), L, X)}
