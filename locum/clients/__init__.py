"""A site: its cases, its split, its cache, and the ClientApp that trains and scores on them."""
