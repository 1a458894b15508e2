"""Compare methods over the same orders and seeds, and do the work that runs share only once."""
