"""The record: facts, the chain that holds them, the model store, and the state they add up to."""
