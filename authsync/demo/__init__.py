"""The whole story on an embedded server, in a throwaway home."""
