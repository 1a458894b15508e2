"""The record as MLflow shows it."""
