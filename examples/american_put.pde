# The value of an American put, by the share's price x and the years t that are left. It may be exercised at any time.
x in [0, 250]
t in [0, 1]
strike = 100
rate = 0.05
sigma = 0.2
payoff = max(strike - x, 0)

min(V_t - sigma^2*x^2*V_xx/2 - rate*x*V_x + rate*V, V - payoff) = 0

V = payoff  at t = 0
V = payoff  on boundary

time_value = V - payoff
