"""Finds attention in Inductor's graph, reads its mask, and puts our op in its place."""
