"""Models without their weights, and weights in and out of programs."""
