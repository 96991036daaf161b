"""Quantised checkpoints, as Transformers loads and saves them."""
