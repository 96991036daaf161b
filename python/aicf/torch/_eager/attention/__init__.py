"""Attention in an accelerated model: finding its calls, reading their masks, and serving them."""
