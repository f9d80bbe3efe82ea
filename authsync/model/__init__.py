"""The frozen records that every layer shares, and how they are read from JSON and TOML."""
