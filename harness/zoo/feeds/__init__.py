"""Seeded, valid values for a model's inputs."""

from harness.zoo.feeds.feeder import Feeder

__all__ = ["Feeder"]
