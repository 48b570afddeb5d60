"""Pairwise aligners, their scoring type and their seed index."""
