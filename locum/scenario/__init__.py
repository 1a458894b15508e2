"""The scenario file: its schema, how it is read, and the timeline that it describes."""
