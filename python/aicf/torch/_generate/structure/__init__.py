"""Establishes from a model's code and settings that its decode step is one that aicf computes."""
