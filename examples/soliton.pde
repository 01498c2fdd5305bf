# A pulse in an optical fibre keeps its shape: the nonlinear Schrödinger equation.
x in [-8, 8]
t in [0, 1]
complex field h
pulse = sech(x)*exp(0.5j*t)

1j*h_t + h_xx/2 + abs(h)^2*h = 0

h = sech(x)  at t = 0
h = pulse    on boundary

exact h = pulse
