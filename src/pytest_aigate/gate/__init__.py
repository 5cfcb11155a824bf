"""A pure function from results and policy to a report."""
