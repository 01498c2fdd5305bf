"""The intermediate representation: all that the torch loss and the solvers read."""
