"""The `aigate` command: one thin module for each of its commands."""
