# A heater holds a room at 20 degrees, except when the night is too cold for it or the afternoon too warm.
t in [0, 72]  # hours
outside = 12 - 11*cos(2*pi*t/24)

T' = 0.5*(outside - T) + (8 if T < 20 else 0)

T(0) = 10
