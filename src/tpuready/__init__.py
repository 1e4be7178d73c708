"""Rehearse a TPU training script on a virtual TPU."""

# Every Python process of a rehearsal imports this package: keep it light.
__version__ = "0.1.0"
