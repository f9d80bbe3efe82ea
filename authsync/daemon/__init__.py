"""The background refresher."""
