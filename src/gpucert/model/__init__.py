"""The words in which every other package speaks: outcomes, findings and results."""
