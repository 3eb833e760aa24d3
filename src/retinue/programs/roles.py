"""The terms of a role's launch."""

from retinue.agent.protocol import prompts
from retinue.engine.terms import Rights, Terms
from retinue.types import Limits


def role_terms(rights: Rights = Rights()) -> Terms:
    return Terms(
        together=True,
        switches_models=False,
        model_class="fast",
        from_head=True,
        frame=prompts("role"),
        limits=Limits(max_turns=50),
        at_limit="hand_off",
        team=False,
        rights=rights,
    )
