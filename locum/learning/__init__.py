"""The network, the one training loop, and the one path from image to mask."""
