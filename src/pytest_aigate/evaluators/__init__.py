"""The checks that a case can expect."""
