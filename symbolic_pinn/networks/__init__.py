"""Networks, and the derivatives of any network with respect to its inputs."""
