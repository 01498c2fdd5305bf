"""The default network: frozen Legendre features on an adaptive tree of cells, with only the output layer solved for."""
