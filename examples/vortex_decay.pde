# Taylor and Green's vortices: a periodic flow that viscosity brings to rest.
x in [0, 2*pi] periodic
y in [0, 2*pi] periodic
t in [0, 1]
field u, v, p
U = (u, v)
nu = 0.1

momentum: U_t + dot(U, grad(U)) + grad(p) = nu*laplace(U)
mass: div(U) = 0

U = (sin(x)*cos(y), -cos(x)*sin(y))  at t = 0
mean(p) = 0

exact u = sin(x)*cos(y)*exp(-2*nu*t)
exact v = -cos(x)*sin(y)*exp(-2*nu*t)
exact p = (cos(2*x) + cos(2*y))*exp(-4*nu*t)/4
