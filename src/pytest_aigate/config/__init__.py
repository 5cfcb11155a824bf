"""gate.toml: its tables, and reading it."""
