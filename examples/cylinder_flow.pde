# Steady flow past a cylinder at Reynolds number 20: Schäfer and Turek's case 2D-1.
# The reference values are drag = 5.5795, lift = 0.010619 and pressure_drop = 0.11752.
H = 0.41
D = 0.1
post = disk((0.2, 0.2), D/2)
(x, y) in box((0, 0), (2.2, H)) - post
field u, v, p
U = (u, v)
nu = 0.001
speed = 0.2   # the mean speed at the inlet

momentum: dot(U, grad(U)) + grad(p) = nu*laplace(U)
mass: div(U) = 0

U = (6*speed*y*(H - y)/H^2, 0)  at x = 0
nu*dn(U) = p*normal             at x = 2.2
U = (0, 0)                      elsewhere

# For evaluate. The normal points out of the fluid, so the force on the post has a minus sign.
stress = 2*nu*sym(grad(U)) - p*identity
force = -integral(dot(normal, stress), post)
drag = 2*dot(force, (1, 0))/(speed^2*D)
lift = 2*dot(force, (0, 1))/(speed^2*D)
pressure_drop = p(0.15, 0.2) - p(0.25, 0.2)
