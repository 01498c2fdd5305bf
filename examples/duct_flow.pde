# Water is pushed along a duct of elliptical section. w is its speed along the duct.
a = 0.004
b = 0.002
(x, y) in ellipse((0, 0), (a, b))
viscosity = 0.001
gradient = 50   # the fall in pressure per metre

viscosity*laplace(w) = -gradient

w = 0 on boundary

exact w = gradient/(2*viscosity)*a^2*b^2/(a^2 + b^2)*(1 - x^2/a^2 - y^2/b^2)
