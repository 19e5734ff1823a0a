"""What the suites that run real workloads share: choosing an image, having cards alone, and reading the results."""
