"""What makes shipped data, and the inputs that tests and benchmarks share. The wheel leaves it out."""
