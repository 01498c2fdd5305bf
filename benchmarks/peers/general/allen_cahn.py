"""Allen-Cahn to 1e-3. The reference is the SciPy peer on 32,000 intervals."""

import common
import numpy as np

X, T = (np.arange(1000) + 0.5) / 500 - 1, np.linspace(0, 1, 21)[1:]


@common.cached
def reference():
    return {"x": X, "t": T[:, None]}, {"u": np.array(with_scipy(32000, 1e-9, "LSODA")()["u"])}


def with_scipy(n=500, rtol=1e-4, method="RK45"):
    from scipy.integrate import solve_ivp

    x, h = np.linspace(-1, 1, n + 1, retstep=True)  # the solution is even, so its ends mirror

    def rate(t, u):
        return 1e-4 / h**2 * np.diff(np.concatenate([u[1:2], u, u[-2:-1]]), 2) + 5 * u * (1 - u * u)

    u = solve_ivp(rate, (0, 1), x**2 * np.cos(np.pi * x), method, T, rtol=rtol, atol=rtol / 100, lband=1, uband=1).y.T
    return lambda: {"u": [np.interp(X, x, row) for row in u]}


def with_pypde(n=700, dt=0.025):
    import pde

    state = pde.ScalarField.from_expression(pde.CartesianGrid([(-1, 1)], n, periodic=True), "x**2*cos(pi*x)")
    kept = common.pypde_solve(
        pde.PDE({"u": "0.0001*laplace(u) + 5*u - 5*u**3"}), state, T, solver="runge-kutta", dt=dt, adaptive=False
    )
    return lambda: {"u": [field.interpolate(X[:, None]) for field in kept]}


def with_dedalus(n=256, steps=1):
    import dedalus.public as d3

    axis = d3.Coordinate("x")
    dist, basis = d3.Distributor(axis, dtype=float), d3.RealFourier(axis, n, (-1, 1), dealias=2)
    u, dx, x = dist.Field(name="u", bases=basis), lambda f: d3.Differentiate(f, axis), dist.local_grid(basis)
    problem = d3.IVP([u], namespace=dict(u=u, dx=dx))
    problem.add_equation("dt(u) - 0.0001*dx(dx(u)) = 5*u - 5*u*u*u")
    u["g"], solver, kept = x**2 * np.cos(np.pi * x), problem.build_solver(d3.RK443), []
    for _ in T:
        for _ in range(steps):
            solver.step(T[0] / steps)
        kept.append(u["g", 1].copy())
    return lambda: {"u": common.fourier_at(np.array(kept), 2, X + 1)}
