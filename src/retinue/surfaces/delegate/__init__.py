"""`delegate`, `delegate_ticket` and `delegate_session`."""

from retinue.surfaces.delegate.dispatch import Delegate

__all__ = ["Delegate"]
