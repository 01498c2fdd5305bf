"""Poisson on an L to 1e-4. The reference is NGSolve at order 10 with 12 layers of grading."""

import common

X, Y = common.scatter(6000, (-1, 1), (-1, 1))
X, Y = X[(X < 0) | (Y > 0)], Y[(X < 0) | (Y > 0)]


@common.cached
def reference():
    return {"x": X, "y": Y}, with_ngsolve(10, 0.2, 12)()


def with_ngsolve(order=6, size=0.4, layers=4):
    import ngsolve as ng
    from netgen.occ import MoveTo, OCCGeometry

    shape = MoveTo(0, 0).LineTo(1, 0).LineTo(1, 1).LineTo(-1, 1).LineTo(-1, -1).LineTo(0, -1).Close().Face()
    shape.vertices.Nearest((0, 0, 0)).hpref = 1
    mesh = ng.Mesh(OCCGeometry(shape, dim=2).GenerateMesh(maxh=size))
    mesh.RefineHP(layers, 0.25)
    space = ng.H1(mesh, order=order, dirichlet=".*")
    (u, v), found = space.TnT(), ng.GridFunction(space)
    a, f = ng.BilinearForm(ng.grad(u) * ng.grad(v) * ng.dx).Assemble(), ng.LinearForm(v * ng.dx).Assemble()
    found.vec.data = a.mat.Inverse(space.FreeDofs(), inverse="sparsecholesky") * f.vec
    return lambda: {"u": found(mesh(X, Y)).ravel()}
