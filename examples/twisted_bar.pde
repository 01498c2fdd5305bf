# Prandtl's stress function for a twisted bar of triangular section. The torque is 9*sqrt(3)/5.
(x, y) in polygon((-1, -sqrt(3)), (2, 0), (-1, sqrt(3)))

laplace(phi) = -2

phi = 0 on boundary

torque = 2*integral(phi)
exact phi = (x + 1)*((x - 2)^2 - 3*y^2)/6
