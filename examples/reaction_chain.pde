# Two reactions in a row, A -> B -> C, in a stirred flask.
t in [0, 10]
k1 = 1.2
k2 = 0.3

A' = -k1*A
B' = k1*A - k2*B
C' = k2*B

A(0) = 1
B(0) = 0
C(0) = 0

exact A = exp(-k1*t)
exact B = k1*(exp(-k2*t) - exp(-k1*t))/(k1 - k2)
exact C = 1 - (k1*exp(-k2*t) - k2*exp(-k1*t))/(k1 - k2)
