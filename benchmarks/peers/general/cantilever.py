"""A clamped block under its weight, to 1e-3 in each displacement. The reference is NGSolve, graded much further."""

import common
import numpy as np

X, Y, Z = common.scatter(5000, (0, 4), (0, 1), (0, 1))


@common.cached
def reference():
    return {"x": X, "y": Y, "z": Z}, _quarter()


def _quarter(order=5, layers=4):
    """A quarter of the block: v is odd about y = 0.5, and u and v are odd about z = 0.5."""
    import ngsolve as ng
    from ngsolve.meshes import MakeStructured3DMesh

    nodes = [0, *0.2 ** np.arange(layers, 0, -1), 0.7, 2, 3.3, 4], *[[0, 0.02, 0.12, 0.5]] * 2

    def place(*p):
        return tuple(np.interp(s, np.linspace(0, 1, len(a)), a) for s, a in zip(p, nodes, strict=False))

    mesh = MakeStructured3DMesh(True, *(len(a) - 1 for a in nodes), mapping=place)
    space = ng.VectorH1(mesh, order=order, dirichletx="back|top", dirichlety="back|right|top", dirichletz="back")
    (u, v), found = space.TnT(), ng.GridFunction(space)
    stress = 1000 / 1.3 * (ng.Sym(ng.Grad(u)) + 0.3 / 0.4 * ng.div(u) * ng.Id(3))
    a = ng.BilinearForm(
        ng.InnerProduct(stress, ng.Sym(ng.Grad(v))).Compile() * ng.dx, symmetric=True, condense=True
    ).Assemble()
    ng.solvers.BVP(a, ng.LinearForm(-v[2] * ng.dx).Assemble(), found, inverse="sparsecholesky", needsassembling=False)
    u, v, w = found(mesh(X, 0.5 - abs(Y - 0.5), 0.5 - abs(Z - 0.5))).T
    return dict(u=u * np.sign(0.5 - Z), v=v * np.sign(0.5 - Y) * np.sign(0.5 - Z), w=w)


def with_ngsolve(order=5, layers=2, side=0.2):
    """Hexahedra that shrink towards the clamped face and its edges."""
    import ngsolve as ng
    from ngsolve.meshes import MakeStructured3DMesh

    nodes = [0, *0.2 ** np.arange(layers - 1, 0, -1) / 2, 0.5, 1.7, 3.2, 4], *[[0, side, 1 - side, 1]] * 2

    def place(*p):
        return tuple(np.interp(s, np.linspace(0, 1, len(a)), a) for s, a in zip(p, nodes, strict=False))

    mesh = MakeStructured3DMesh(True, *(len(a) - 1 for a in nodes), mapping=place)
    space = ng.VectorH1(mesh, order=order, dirichlet="back")
    (u, v), found = space.TnT(), ng.GridFunction(space)
    stress = 1000 / 1.3 * (ng.Sym(ng.Grad(u)) + 0.3 / 0.4 * ng.div(u) * ng.Id(3))
    a = ng.BilinearForm(
        ng.InnerProduct(stress, ng.Sym(ng.Grad(v))).Compile() * ng.dx, symmetric=True, condense=True
    ).Assemble()
    ng.solvers.BVP(a, ng.LinearForm(-v[2] * ng.dx).Assemble(), found, inverse="sparsecholesky", needsassembling=False)
    return lambda: dict(zip("uvw", found(mesh(X, Y, Z)).T, strict=False))
