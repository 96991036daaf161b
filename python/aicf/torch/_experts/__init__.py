"""A mixture of experts on aicf's kernels."""
