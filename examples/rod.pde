# How fast does heat spread in this rod? kappa has no value, so it is fitted to the readings.
x in [0, 1]
t in [0, 1]

u_t = kappa*laplace(u)

u = sin(pi*x)  at t = 0
u = 0          on boundary

data "readings.csv"
