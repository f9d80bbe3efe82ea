"""Finding what is wrong, proving what is right, and repairing what is safe."""
