"""The one path from files to masks, for scoring, `predict` and MLflow alike."""
