# A quarter of a plate with a hole, pulled along x, in plane stress.
# At the top of the hole the stress is about three times the pull.
hole = disk((0, 0), 0.01)
(x, y) in box((0, 0), (0.1, 0.1)) - hole
field u, v
U = (u, v)
E = 70e9
nu = 0.33
pull = 20e6
stress = E/(1 + nu)*(sym(grad(U)) + nu/(1 - nu)*div(U)*identity)

div(stress) = (0, 0)

dot(normal, stress) = (pull, 0)  at x = 0.1
dot(normal, stress) = (0, 0)     at y = 0.1
dot(normal, stress) = (0, 0)     on hole
u = 0    at x = 0
v_x = 0  at x = 0
v = 0    at y = 0
u_y = 0  at y = 0

concentration = dot((1, 0), dot((1, 0), stress))/pull
