"""Burgers' equation to 1e-4. The reference is the Cole-Hopf integral."""

import common
import numpy as np

NU = 0.01 / np.pi
X, T = (np.arange(1500) + 0.5) / 750 - 1, np.linspace(0, 1, 21)[1:]


@common.cached
def reference():
    s, rows = np.linspace(-12, 12, 1201), []
    for t in T:
        y = X[:, None] - np.sqrt(4 * NU * t) * s
        exponent = -np.cos(np.pi * y) / (2 * np.pi * NU) - s**2
        weight = np.exp(exponent - exponent.max(axis=1, keepdims=True))
        rows.append(-(np.sin(np.pi * y) * weight).sum(axis=1) / weight.sum(axis=1))
    return {"x": X, "t": T[:, None]}, {"u": np.array(rows)}


def with_scipy(n=4000, rtol=1e-5):
    """Central differences on a uniform grid, and banded LSODA."""
    from scipy.integrate import solve_ivp

    x, h = np.linspace(-1, 1, n + 1, retstep=True)

    def rate(t, u):
        return np.concatenate([[0], NU / h**2 * np.diff(u, 2) - (u[2:] ** 2 - u[:-2] ** 2) / (4 * h), [0]])

    u = solve_ivp(rate, (0, 1), -np.sin(np.pi * x), "LSODA", T, rtol=rtol, atol=rtol, lband=1, uband=1).y.T
    return lambda: {"u": [np.interp(X, x, row) for row in u]}


def with_pypde(n=4000, rtol=1e-5):
    import pde

    state = pde.ScalarField.from_expression(pde.CartesianGrid([(-1, 1)], n), "-sin(pi*x)")
    equation = pde.PDE({"u": f"{NU}*laplace(u) - d_dx(u**2)/2"}, bc={"value": 0}, bc_ops={"u:d_dx": {"derivative": 0}})
    kept = common.pypde_solve(
        equation, state, T, solver="scipy", method="LSODA", lband=1, uband=1, rtol=rtol, atol=rtol
    )
    return lambda: {"u": [field.interpolate(X[:, None]) for field in kept]}


def with_dedalus(n=1000, steps=5):
    """The solution is odd, so periodic."""
    import dedalus.public as d3

    axis = d3.Coordinate("x")
    dist, basis = d3.Distributor(axis, dtype=float), d3.RealFourier(axis, n, (-1, 1), dealias=3 / 2)
    u, dx = dist.Field(name="u", bases=basis), lambda f: d3.Differentiate(f, axis)
    problem = d3.IVP([u], namespace=dict(u=u, dx=dx, nu=NU))
    problem.add_equation("dt(u) - nu*dx(dx(u)) = -dx(u*u)/2")
    u["g"], solver, kept = -np.sin(np.pi * dist.local_grid(basis)), problem.build_solver(d3.RK443), []
    for _ in T:
        for _ in range(steps):
            solver.step(T[0] / steps)
        kept.append(u["g", 1].copy())
    return lambda: {"u": common.fourier_at(np.array(kept), 2, X + 1)}
