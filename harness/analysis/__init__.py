"""Profiles, compute graphs and memory plans."""
