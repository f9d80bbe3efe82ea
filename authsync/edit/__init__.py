"""Change keys in a JSON, JSONC or TOML config and keep every other byte. See `document`."""
