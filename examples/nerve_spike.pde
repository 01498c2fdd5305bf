# A steady current makes a nerve cell fire: the FitzHugh-Nagumo model.
t in [0, 60]
current = 0.5

v' = v - v^3/3 - w + current
w' = 0.08*(v + 0.7 - 0.8*w)

v(0) = -1.2
w(0) = -0.6
