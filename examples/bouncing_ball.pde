# A ball is dropped from 2 m, feels the air, and keeps 85% of its speed at each bounce.
t in [0, 6]

y'' = -9.81 - 0.02*y'*abs(y')

y(0) = 2
y'(0) = 0
when y < 0: y' = -0.85*y'
