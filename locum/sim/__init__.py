"""Simulated runs, with sites made from phantoms or from shares of a real data set."""
