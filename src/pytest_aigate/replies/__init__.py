"""What a release answers, and reading it from the shapes that applications return."""
