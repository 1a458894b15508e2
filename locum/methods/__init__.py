"""Continual-learning methods. Any package can add one to the entry point group `locum.methods`."""
