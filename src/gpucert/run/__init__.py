"""What a run sets up around its probes, and takes down again."""
