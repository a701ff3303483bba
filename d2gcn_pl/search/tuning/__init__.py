"""``tune``: a search for the best model within a time limit, on validation data alone."""
