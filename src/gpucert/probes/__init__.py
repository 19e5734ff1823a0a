"""Running pods on nodes and turning what they do into observations."""
