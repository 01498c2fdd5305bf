# Ice grows on a lake for a day of frost, from no thickness at all. x is the depth and s the thickness, in metres.
x in [0, s]
t in [0, 86400]
field T, s(t)
k = 2.2
rho = 917
c = 2100
latent = 334e3

rho*c*T_t = k*T_xx

T = -10                at x = 0
T = 0                  at x = s
rho*latent*s' = k*T_x  at x = s
T = 0                  at t = 0
s(0) = 0
