# Blasius' boundary layer on a flat plate. The speed is f', and the stress at the wall is f''(0) = 0.332057.
eta in [0, inf]

f''' + f*f''/2 = 0

f(0) = 0
f'(0) = 0
f'(inf) = 1

speed = f'
stress = f''(0)
