# An aluminium pin fin loses heat to the air along its length. Its tip is insulated.
L = 0.08
x in [0, L]
k = 205
h = 40
diameter = 0.004
T_air = 20
T_base = 95
m = sqrt(4*h/(k*diameter))

T'' = m^2*(T - T_air)

T(0) = T_base
T'(L) = 0

exact T = T_air + (T_base - T_air)*cosh(m*(L - x))/cosh(m*L)
