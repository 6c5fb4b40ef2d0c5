"""The command line: a module per subcommand, and what they share for running notebooks."""
