"""The benchmark that scripts/bench runs. Nothing in here is a test."""
