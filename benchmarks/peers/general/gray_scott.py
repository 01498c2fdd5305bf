"""A Gray-Scott spot to 1e-2. The reference is the SciPy peer with 128 x 128 modes and rtol = 1e-7."""

import common
import numpy as np

(X, Y), T = common.scatter(1500, (0, 0.5), (0, 0.5)), np.linspace(0, 500, 11)[1:]


@common.cached
def reference():
    return {"x": X, "y": Y, "t": T[:, None]}, with_scipy(128, 1e-7)()


def with_scipy(n=40, rtol=1e-3):
    """The Laplacian by FFT, and RK23."""
    from scipy import fft
    from scipy.integrate import solve_ivp

    x, k = np.arange(n) / (2 * n), 4 * np.pi * fft.fftfreq(n, 1 / n)
    spot = np.exp(-((x[:, None] - 0.25) ** 2 / 0.002 + (x - 0.25) ** 2 / 0.001))
    symbol = -np.array([2e-5, 1e-5])[:, None, None] * (k[:, None] ** 2 + k[: n // 2 + 1] ** 2)

    def rate(t, state):
        u, v = both = state.reshape(2, n, n)
        return (fft.irfft2(symbol * fft.rfft2(both)) + [0.04 * (1 - u) - u * v * v, u * v * v - 0.1 * v]).ravel()

    found = solve_ivp(rate, (0, 500), np.ravel([1 - spot / 2, spot / 2]), "RK23", T, rtol=rtol, atol=rtol / 100).y
    return lambda: {
        f: common.fourier_at(a.T.reshape(-1, n, n), 0.5, X, Y) for f, a in zip("uv", np.split(found, 2), strict=False)
    }


def with_pypde(n=160, dt=0.1):
    import pde

    grid = pde.CartesianGrid([(0, 0.5)] * 2, n, periodic=True)
    spot = pde.ScalarField.from_expression(grid, "exp(-((x - 0.25)**2/0.002 + (y - 0.25)**2/0.001))")
    equation = pde.PDE({"u": "2e-5*laplace(u) - u*v**2 + 0.04*(1 - u)", "v": "1e-5*laplace(v) + u*v**2 - 0.1*v"})
    kept = common.pypde_solve(
        equation, pde.FieldCollection([1 - spot / 2, spot / 2]), T, solver="euler", dt=dt, adaptive=False
    )
    return lambda: {
        f: common.fourier_at(np.array(kept.data)[:, i], 0.5, X - 0.25 / n, Y - 0.25 / n) for i, f in enumerate("uv")
    }


def with_dedalus(n=48, steps=32):
    import dedalus.public as d3

    axes = d3.CartesianCoordinates("x", "y")
    dist, bases = d3.Distributor(axes, dtype=float), [d3.RealFourier(axes[a], n, (0, 0.5), dealias=3 / 2) for a in "xy"]
    u, v, (x, y) = dist.Field(name="u", bases=bases), dist.Field(name="v", bases=bases), dist.local_grids(*bases)
    problem = d3.IVP([u, v], namespace=dict(u=u, v=v))
    problem.add_equation("dt(u) - 2e-5*lap(u) + 0.04*u = 0.04 - u*v*v")
    problem.add_equation("dt(v) - 1e-5*lap(v) + 0.1*v = u*v*v")
    spot = np.exp(-((x - 0.25) ** 2 / 0.002 + (y - 0.25) ** 2 / 0.001))
    u["g"], v["g"], solver, kept = (
        1 - spot / 2,
        spot / 2,
        problem.build_solver(d3.RK443, matrix_coupling=[False, True]),
        [],
    )
    for _ in T:
        for _ in range(steps):
            solver.step(T[0] / steps)
        kept.append([u["g", 1].copy(), v["g", 1].copy()])
    return lambda: {f: common.fourier_at(np.array(kept)[:, i], 0.5, X, Y) for i, f in enumerate("uv")}
