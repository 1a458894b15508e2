"""Running in one process, and sites made from phantoms or from shares of a real data set."""
