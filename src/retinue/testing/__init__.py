"""A scripted model on loopback, for testing code that uses Retinue. See `docs/guides/testing.md`."""

from retinue.testing.model import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
