"""A hot cube between cold walls."""

import common
import numpy as np
import quench

POINTS = common.scatter(1000, *[(0, 1)] * 3)


def reference():
    return quench.series(POINTS)


def with_ngsolve(wall=0.25, order=6, steps=4):
    """Elements that shrink towards the walls."""
    from ngsolve.meshes import MakeStructured3DMesh

    mesh = MakeStructured3DMesh(
        nx=3, ny=3, nz=3, mapping=lambda *p: tuple(np.interp(p, [0, 1 / 3, 2 / 3, 1], [0, wall, 1 - wall, 1]))
    )
    return quench.on_elements(POINTS, mesh, order, steps)


def with_pypde(n=48):
    return quench.on_cells(POINTS, n)
