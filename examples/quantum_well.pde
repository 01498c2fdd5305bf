# The lowest vibrations of a molecule's bond, in the Morse potential. The levels are -(depth - mode + 1/2)^2.
x in [-inf, inf]
parameter mode in {1, 2, 3, 4}
eigenvalue E(mode)
depth = 6
V = depth^2*(exp(-2*x) - 2*exp(-x))

-psi'' + V*psi = E*psi

psi = 0  on boundary
