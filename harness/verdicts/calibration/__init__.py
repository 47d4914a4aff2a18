"""How often verdicts are right on this machine, on changes of known size."""
