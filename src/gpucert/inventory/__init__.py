"""Discovery: which nodes have GPUs, how many, how they are shared, and who holds them."""
