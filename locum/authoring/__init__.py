"""What helps to write a scenario: drafts from folders, shipped ones, data, and the schema."""
