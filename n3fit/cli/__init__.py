"""The `n3fit` command: one module for each subcommand."""
