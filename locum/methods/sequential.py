from locum.methods.headed import Headed


class Sequential(Headed):
    """Plain fine-tuning at each site in turn: the baseline that forgets."""
