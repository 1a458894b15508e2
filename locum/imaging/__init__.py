"""Find and read cases, align their labels, plan from them, and preprocess them."""
