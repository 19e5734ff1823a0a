"""What knows nothing of clusters: errors, files, text, YAML and the command's options."""
