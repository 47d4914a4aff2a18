"""A run: fetch, build and time a zoo, then store its tables."""
