"""Tools for writing a scenario: drafts from folders, shipped scenarios, data and the schema."""
