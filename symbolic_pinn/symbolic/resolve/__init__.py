"""Name resolution: which name is a coordinate, a field, a definition or an unknown."""
