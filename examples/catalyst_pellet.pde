# A reactant diffuses into a spherical pellet, where a first-order reaction uses it up.
R = 0.002
r in [0, R]
spherical r
D = 1e-6
k = 4
thiele = R*sqrt(k/D)

D*laplace(c) = k*c

c_r = 0  at r = 0
c = 1    at r = R

effectiveness = mean(c)
exact c = R*sinh(thiele*r/R)/(r*sinh(thiele)) if r > 0 else thiele/sinh(thiele)
