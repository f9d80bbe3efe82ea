"""What authsync does, step by step. Flows return results and never print."""
