"""Our own files and secrets. Nothing here knows the network."""
