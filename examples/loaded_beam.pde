# A simply supported timber joist sags under a point load at its middle.
L = 4
x in [0, L]
E = 11e9
I = 0.05*0.2^3/12
P = 1500

E*I*w'''' = P*delta(x - L/2)

w = 0    on boundary
w'' = 0  on boundary

s = min(x, L - x)
exact w = P*s*(3*L^2 - 4*s^2)/(48*E*I)
