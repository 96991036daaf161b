"""Finds what aicf has kernels for in a graph of terms. Both front ends use it."""
