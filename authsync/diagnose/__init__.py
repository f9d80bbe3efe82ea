"""Health checks, a file each."""
