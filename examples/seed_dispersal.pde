# A plant spreads over an island by its seeds, and those that fall into the sea are lost.
x in [-10, 10]
t in [0, 12]
K(d) = exp(-abs(d))/2

u_t = (1 - u)*integral(K(x - s)*u(s, t) for s in [-10, 10]) - 0.2*u

u = 0.1*exp(-x^2)  at t = 0
