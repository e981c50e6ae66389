"""A workspace's channels, formulas and constraints as the components of an HS3 file."""
