# A rectangular drumhead is let go from rest in one of its modes.
x in [0, 2]
y in [0, 1]
t in [0, 1]
c = 1.5

w_tt = c^2*laplace(w)

w = sin(pi*x/2)*sin(pi*y)  at t = 0
w_t = 0                    at t = 0
w = 0                      on boundary

exact w = sin(pi*x/2)*sin(pi*y)*cos(c*pi*sqrt(5)/2*t)
