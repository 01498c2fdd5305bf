# Heat leaks from a steel pipe through its lagging. The flux is continuous where the conductivity jumps.
bore = disk((0, 0), 0.03)
steel = disk((0, 0), 0.04)
lagging = disk((0, 0), 0.07)
(x, y) in lagging - bore
k = 45 if inside(steel) else 0.05

div(k*grad(T)) = 0

T = 150  on bore
T = 25   on lagging

r = sqrt(x^2 + y^2)
q = 125/(log(0.04/0.03)/45 + log(0.07/0.04)/0.05)
exact T = 150 - q*log(r/0.03)/45 if inside(steel) else 25 + q*log(0.07/r)/0.05
