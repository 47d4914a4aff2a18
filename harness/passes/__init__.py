"""Functions from a model to a model, and the check of their results."""
