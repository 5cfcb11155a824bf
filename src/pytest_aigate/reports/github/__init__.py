"""GitHub: the step summary, annotations, a Check Run and a comment."""
