"""Screen the edges, sum those that pass, and fit on the sums."""
