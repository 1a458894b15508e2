"""The coordinator: it walks the timeline, sends the model round, and gates each version."""
