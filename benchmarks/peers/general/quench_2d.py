"""A hot square between cold walls."""

import common
import numpy as np
import quench

POINTS = common.scatter(1000, *[(0, 1)] * 2)


def reference():
    return quench.series(POINTS)


def with_ngsolve(cells=3, order=6, steps=3):
    """Elements that shrink towards the walls."""
    from ngsolve.meshes import MakeStructured2DMesh

    mesh = MakeStructured2DMesh(nx=cells, ny=cells, mapping=lambda *p: tuple((1 - np.cos(np.pi * s)) / 2 for s in p))
    return quench.on_elements(POINTS, mesh, order, steps)


def with_pypde(n=48):
    return quench.on_cells(POINTS, n)
