"""What `--window` needs beside a run: news of the cluster, and waking an empty pool."""
