"""Runs a script so that it changes no local file and leaves no process behind."""

from tpuready.sandbox.changes import Change
from tpuready.sandbox.sandbox import Sandbox

__all__ = ["Change", "Sandbox"]
