# One mode of the heat equation decays.
x in [0, 1]
t in [0, 1]

u_t = 0.1*u_xx

u = sin(pi*x)  at t = 0
u = 0          on boundary
