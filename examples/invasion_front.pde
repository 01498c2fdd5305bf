# A population spreads into empty ground as a travelling front: Fisher's equation.
x in [-10, 20]
t in [0, 5]
front = 1/(1 + exp(x/sqrt(6) - 5*t/6))^2

n_t = n_xx + n*(1 - n)

n = front  at t = 0
n = front  on boundary

exact n = front
