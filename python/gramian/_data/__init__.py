"""Statistics of the rows and columns of X, for automatic tuning."""
