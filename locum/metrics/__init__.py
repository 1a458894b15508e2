"""Dice, distances, intervals and transfer, as pure functions."""
