"""The record as plain text, CSV and LaTeX."""
