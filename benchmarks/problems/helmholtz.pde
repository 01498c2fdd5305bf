# Helmholtz's equation, forced so that the solution has one wave along x and four along y.
(x, y) in box((-1, -1), (1, 1))

u_xx + u_yy + u = (1 - 17*pi^2)*sin(pi*x)*sin(4*pi*y)

u = 0 on boundary
