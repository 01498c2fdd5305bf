"""A plate's diffusivity, to 0.1 standard errors. The reference is the fit of the series solution.

The readings are synthetic: D = 0.25, and normal noise of 0.005.
"""

import common
import numpy as np

X, Y, T = np.array([0.1, 0.2, 0.3, 0.5, 0.7]), np.array([0.5, 0.3, 0.7, 0.5, 0.4]), np.linspace(0, 1, 21)[1:]
FILE = common.HERE / "fit_plate.csv"


def _exact(D):
    k, t = np.pi * np.arange(1, 2001), T[:, None]
    lags = (
        2
        * k
        / (k**2 + np.pi**2)
        * 10
        * (np.exp(-10 * t) - np.exp(-D * (k**2 + np.pi**2) * t))
        / (D * (k**2 + np.pi**2) - 10)
    )
    return ((1 - np.exp(-10 * t)) * np.sinh(np.pi * (1 - X)) / np.sinh(np.pi) - lags @ np.sin(np.outer(k, X))) * np.sin(
        np.pi * Y
    )


READINGS = np.loadtxt(FILE, delimiter=",", skiprows=1)[:, 3].reshape(20, 5)


@common.cached
def reference():
    return common.best_fit(lambda p: (_exact(p[0]) - READINGS).ravel(), [0.25], ["D"])


error = common.standard_errors_from(reference)


def with_ngsolve(size=0.35, order=4, steps=5):
    """Crank-Nicolson with one factorisation for each trial value, inside least_squares."""
    import ngsolve as ng
    from netgen.occ import unit_square
    from scipy.optimize import least_squares

    mesh = ng.Mesh(unit_square.GenerateMesh(maxh=size))
    space, dt, sensors = ng.H1(mesh, order=order, dirichlet=".*"), T[0] / steps, mesh(X, Y)
    (u, v), found, edge = space.TnT(), ng.GridFunction(space), ng.GridFunction(space)
    edge.Set(ng.sin(np.pi * ng.y), definedon=mesh.Boundaries("left"))

    def misfits(p):
        new, old = (
            ng.BilinearForm((u * v + s * p[0] * dt * ng.grad(u) * ng.grad(v)) * ng.dx).Assemble().mat
            for s in (0.5, -0.5)
        )
        inverse, found.vec[:], kept = new.Inverse(space.FreeDofs(), inverse="sparsecholesky"), 0, []
        for step in range(1, steps * len(T) + 1):
            lift = ((1 - float(np.exp(-10 * step * dt))) * edge.vec).Evaluate()
            found.vec.data = lift + inverse * (old * found.vec - new * lift).Evaluate()
            kept += [found(sensors).ravel()] if step % steps == 0 else []
        return (np.array(kept) - READINGS).ravel() / 0.005

    fit = least_squares(misfits, [0.1], ftol=1e-4)
    return lambda: {"D": fit.x[0], "stderr": 1 / np.linalg.norm(fit.jac)}


def with_lmfit(n=70, rtol=1e-6):
    """The method of lines, with banded LSODA."""
    import lmfit
    from scipy.integrate import odeint

    u, edge = np.zeros((n + 1, n + 1)), np.sin(np.pi * np.linspace(0, 1, n + 1))

    def rate(inner, t, D):
        u[0], u[1:-1, 1:-1] = edge * (1 - np.exp(-10 * t)), inner.reshape(n - 1, n - 1)
        return D * n**2 * (np.diff(u[:, 1:-1], 2, axis=0) + np.diff(u[1:-1], 2, axis=1)).ravel()

    def misfits(p):
        found = odeint(
            rate, np.zeros((n - 1) ** 2), [0, *T], (p["D"].value,), rtol=rtol, atol=rtol, ml=n - 1, mu=n - 1
        )[1:]
        return (found[:, np.rint((X * n - 1) * (n - 1) + Y * n - 1).astype(int)] - READINGS).ravel()

    return lmfit.minimize(misfits, lmfit.create_params(D=0.1), epsfcn=1e-6, xtol=1e-4, ftol=1e-4).params.valuesdict
