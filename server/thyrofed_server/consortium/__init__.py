"""A real consortium: its certificate authority, its members, the public gateway and the Flower SuperLink."""
