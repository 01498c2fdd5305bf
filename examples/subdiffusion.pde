# A dye leaves a gel in which molecules get trapped, so that it drains fast at first and then very slowly.
x in [0, 1]
t in [0, 1]

diff(c, t, 0.6) = 0.2*c_xx

c = sin(pi*x)  at t = 0
c = 0          on boundary
