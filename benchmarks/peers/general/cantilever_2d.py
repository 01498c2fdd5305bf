"""The cantilever in plane strain, to 1e-3. The reference is NGSolve at order 9 with 8 layers of grading."""

import common

X, Y = common.scatter(4000, (0, 4), (0, 1))


@common.cached
def reference():
    return {"x": X, "y": Y}, with_ngsolve(9, 0.3, 8)()


def with_ngsolve(order=4, size=0.7, layers=2):
    import ngsolve as ng
    from netgen import occ

    shape = occ.Rectangle(4, 1).Face()
    shape.edges.Min(occ.X).name, shape.edges.Min(occ.X).vertices.hpref = "wall", 1
    mesh = ng.Mesh(occ.OCCGeometry(shape, dim=2).GenerateMesh(maxh=size))
    mesh.RefineHP(layers, 0.2)
    space = ng.VectorH1(mesh, order=order, dirichlet="wall")
    (u, v), found = space.TnT(), ng.GridFunction(space)
    stress = 1000 / 1.3 * (ng.Sym(ng.Grad(u)) + 0.75 * ng.div(u) * ng.Id(2))
    a = ng.BilinearForm(ng.InnerProduct(stress, ng.Sym(ng.Grad(v))) * ng.dx).Assemble()
    found.vec.data = (
        a.mat.Inverse(space.FreeDofs(), inverse="sparsecholesky") * ng.LinearForm(-v[1] * ng.dx).Assemble().vec
    )
    return lambda: dict(zip("uv", found(mesh(X, Y)).T, strict=False))
