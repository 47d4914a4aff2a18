"""Profiles: what each node computes, and what it holds."""
