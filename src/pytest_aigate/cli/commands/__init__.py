"""The commands of `aigate`."""
