"""One module per subcommand: its arguments and its output. The work is done elsewhere."""
