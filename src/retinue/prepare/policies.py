"""The terms of a role's launch."""

from retinue.agent.protocol import prompts
from retinue.specs.options import BatchOptions, Permissions
from retinue.types import Limits


def role_terms(permissions: Permissions = Permissions()) -> BatchOptions:
    return BatchOptions(
        together=True,
        switches_models=False,
        model_class="fast",
        from_head=True,
        frame=prompts("role"),
        limits=Limits(max_turns=50),
        at_limit="hand_off",
        team=False,
        permissions=permissions,
    )
