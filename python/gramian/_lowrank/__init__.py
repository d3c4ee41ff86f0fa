"""Features that stand in for a Gram matrix, from a few of its rows or from its formula."""
