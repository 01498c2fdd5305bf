"""The smooth-lid cavity at Re 100, to 1e-3. The reference is NGSolve at order 8 on a finer mesh."""

import common

X, Y = common.scatter(5000, (0, 1), (0, 1))


@common.cached
def reference():
    return {"x": X, "y": Y}, with_ngsolve(8, 0.06)()


def with_ngsolve(order=6, size=0.2):
    """Taylor-Hood elements and Newton's method."""
    import ngsolve as ng
    from netgen.occ import unit_square

    mesh = ng.Mesh(unit_square.GenerateMesh(maxh=size))
    space = ng.VectorH1(mesh, order=order, dirichlet=".*") * ng.H1(mesh, order=order - 1)
    ((u, p), (v, q)), found = space.TnT(), ng.GridFunction(space)
    form = (
        ng.InnerProduct(ng.Grad(u), ng.Grad(v)) / 100
        + ng.Grad(u) * u * v
        - ng.div(v) * p
        - ng.div(u) * q
        - 1e-8 * p * q
    )
    a = ng.BilinearForm(form.Compile() * ng.dx, condense=True)
    velocity, pressure = found.components
    velocity.Set((16 * ng.x**2 * (1 - ng.x) ** 2, 0), definedon=mesh.Boundaries("top"))
    ng.solvers.Newton(a, found, maxerr=1e-3, inverse="umfpack", printing=False)

    def at(f):
        return f(mesh(X, Y)).T

    return lambda: dict(
        zip("uv", at(velocity), strict=False), p=at(pressure - ng.Integrate(pressure, mesh, order=order))[0]
    )
