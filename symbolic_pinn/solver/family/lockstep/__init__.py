"""Many members of a family of ODEs at once: each NumPy call advances them all, each by its own step."""
