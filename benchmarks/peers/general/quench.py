"""A hot square or cube between cold walls, to 1e-3, at 40 times from 0.0025 on. The reference is the sine series."""

import common
import numpy as np

T = np.linspace(0, 0.1, 41)[1:]


def series(points):
    k = np.pi * np.arange(1, 200, 2)
    u = np.prod([(4 / k * np.exp(-np.outer(T, k**2))) @ np.sin(np.outer(k, x)) for x in points], axis=0)
    return dict(zip("xyz", points, strict=False), t=T[:, None]), {"u": u}


def on_elements(points, mesh, order, steps):
    """NGSolve, and an L-stable two-stage method with one factorisation."""
    import ngsolve as ng

    space, dt, gamma = ng.H1(mesh, order=order, dirichlet=".*"), T[0] / steps, 1 - 0.5**0.5
    (u, v), found, kept = space.TnT(), ng.GridFunction(space), []
    mass = ng.BilinearForm(u * v * ng.dx, symmetric=True).Assemble().mat
    both = ng.BilinearForm((u * v + gamma * dt * ng.grad(u) * ng.grad(v)) * ng.dx, symmetric=True).Assemble().mat
    inverse, load = both.Inverse(space.FreeDofs(), inverse="sparsecholesky"), ng.LinearForm(v * ng.dx).Assemble().vec
    for _ in T:
        for _ in range(steps):
            found.vec.data = inverse * load
            load.data = (2 - 1 / gamma) * load + (1 / gamma - 1) * (mass * found.vec)
            found.vec.data = inverse * load
            load.data = mass * found.vec
        kept.append(found.vec.FV().NumPy().copy())
    return lambda: {"u": [_read(found, values, mesh(*points)) for values in kept]}


def _read(function, values, points):
    function.vec.FV().NumPy()[:] = values
    return function(points).ravel()


def on_cells(points, n):
    """py-pde, and explicit Euler steps."""
    import pde

    state = pde.ScalarField(pde.CartesianGrid([(0, 1)] * len(points), n), 1.0)
    dt = T[0] / np.ceil(T[0] * 2.1 * len(points) * n**2)
    kept = common.pypde_solve(pde.DiffusionPDE(bc={"value": 0}), state, T, solver="euler", dt=dt, adaptive=False)
    return lambda: {"u": [_interpolated(field.data, points) for field in kept]}


def _interpolated(cells, points):
    from scipy.ndimage import map_coordinates

    for axis in range(cells.ndim):  # the solution is odd about each wall
        cells = np.concatenate(
            [-np.flip(cells.take(range(6), axis), axis), cells, -np.flip(cells.take(range(-6, 0), axis), axis)], axis
        )
    return map_coordinates(cells, points * (len(cells) - 12) + 5.5, order=3)
