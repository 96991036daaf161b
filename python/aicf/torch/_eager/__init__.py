"""`accelerate`: guarded shortcuts in front of a model's own code."""
