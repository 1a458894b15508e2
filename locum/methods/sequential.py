from locum.methods.base import Method


class Sequential(Method):
    """Plain fine-tuning at each site in turn: the baseline that forgets."""
