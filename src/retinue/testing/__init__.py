"""A scripted model on loopback, for testing code that uses Retinue. See `docs/reference/library.md`."""

from retinue.testing.model import ScriptedModel, call

__all__ = ["ScriptedModel", "call"]
