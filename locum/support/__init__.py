"""Errors, files, ports, progress and seeds, which every other package may use."""
