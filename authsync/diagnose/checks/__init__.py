"""One file a check. Each yields verdicts; none changes a file."""
