"""Programs cut into pieces, to be calibrated in turn or run on several ranks."""
