"""dialaug against its peers, on the same data and cores. docs/speed.md gives the method."""
