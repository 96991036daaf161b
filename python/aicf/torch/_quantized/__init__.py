"""Layers with 4-bit and fp8 weights."""
