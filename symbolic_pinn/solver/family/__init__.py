"""The spectral method for problems with parameters: members are solved on their own, and joined."""
