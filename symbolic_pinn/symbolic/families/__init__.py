"""Problems with parameters: their variants in geometry, and their members, which have no parameters."""
