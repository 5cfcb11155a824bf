"""The ways to call a release, and what comes back."""
