"""One HTML file for a run or a study. It has no script, and loads nothing."""
