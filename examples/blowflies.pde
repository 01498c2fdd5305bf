# Nicholson's blowflies: eggs that are laid now become adults two weeks later, and the population cycles.
t in [0, 300]  # days
delay = 15
births(n) = 8*n*exp(-n/600)

N' = births(N(t - delay)) - 0.2*N

N = 100 before t = 0
