"""Flow past a cylinder at Re 20, to 1e-3. The reference is NGSolve at order 7 on a finer mesh."""

import common
import numpy as np

X, Y = common.scatter(10000, (0, 2.2), (0, 0.41))
X, Y = np.array([X, Y])[:, np.hypot(X - 0.2, Y - 0.2) > 0.0502]


@common.cached
def reference():
    return {"x": X, "y": Y}, with_ngsolve(7, 0.05, 0.012)()


def with_ngsolve(order=6, size=0.2, near=0.03):
    """Curved Taylor-Hood elements and Newton's method."""
    import ngsolve as ng
    from netgen import occ

    post, channel = occ.Circle((0.2, 0.2), 0.05).Face(), occ.Rectangle(2.2, 0.41).Face()
    post.edges.name, post.edges.maxh, channel.edges.name = "wall", near, "wall"
    channel.edges.Min(occ.X).name, channel.edges.Max(occ.X).name = "inlet", "outlet"
    mesh = ng.Mesh(occ.OCCGeometry(channel - post, dim=2).GenerateMesh(maxh=size))
    mesh.Curve(order)
    space = ng.VectorH1(mesh, order=order, dirichlet="wall|inlet") * ng.H1(mesh, order=order - 1)
    ((u, p), (v, q)), found = space.TnT(), ng.GridFunction(space)
    form = 0.001 * ng.InnerProduct(ng.Grad(u), ng.Grad(v)) + ng.Grad(u) * u * v - ng.div(v) * p - ng.div(u) * q
    a = ng.BilinearForm(form.Compile() * ng.dx, condense=True)
    velocity, pressure = found.components
    velocity.Set((1.2 * ng.y * (0.41 - ng.y) / 0.41**2, 0), definedon=mesh.Boundaries("inlet"))
    ng.solvers.Newton(a, found, maxerr=1e-4, inverse="umfpack", printing=False)
    return lambda: dict(zip("uv", velocity(mesh(X, Y)).T, strict=False), p=pressure(mesh(X, Y)).ravel())
