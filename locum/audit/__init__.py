"""A run's record: facts, the ledger that holds them, the state they add up to, and the stores."""
