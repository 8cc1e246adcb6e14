"""Training sets, training, conversion, scores and the report."""
