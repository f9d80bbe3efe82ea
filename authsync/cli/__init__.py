"""The command line: a file a command, each with `configure(parser)` and `run(args, home)`."""
