"""One module for each subcommand, with a function `main(arguments)` that returns the exit code."""
