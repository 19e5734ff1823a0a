"""The benchmark gate: measurements against thresholds, a baseline and their peers. docs/gate.md has the method."""
