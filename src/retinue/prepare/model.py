"""Which model a task runs on: the operator's pin, then the task's choice, its profile's, and the default."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from retinue.config import routing
from retinue.config.routing import Route
from retinue.config.settings import Pin
from retinue.errors import RetinueError
from retinue.profiles.profile import Profile
from retinue.specs.options import BatchOptions
from retinue.types import Thinking

if TYPE_CHECKING:
    from retinue.engine import Engine


class ModelChoice:
    def __init__(self, engine: "Engine", terms: BatchOptions, notes: list[str], *, is_remote: bool) -> None:
        self._config = engine.config
        self._check = _check_shape if is_remote else engine.models.endpoint
        self._lent = engine.loan.models.known if engine.loan.models else {}
        self._terms = terms
        self._notes = notes

    def choose(
        self, asked: str | None, model_class: str | None, thinking: Thinking | None, profile: Profile
    ) -> tuple[tuple[str, ...], Thinking | None]:
        """The model with its fallbacks, and the thinking level."""
        config, terms = self._config, self._terms
        pin = config.agents.get(profile.name, Pin())
        asked = self._if_known(asked) if asked and terms.any_model else asked
        if pin.model and asked:
            self._notes.append(f'"{profile.name}" is pinned to {pin.model} in config.toml, so {asked} is not used')
        usual = [terms.model_class] if terms.model_class and terms.model_class in config.aliases else ["default"]
        wanted = [model_class] if model_class else profile.models or usual
        if named := pin.model or asked:
            route = self._route([named])
            # A model that stands in for a class's own keeps that class's level.
            of_class = routing.level_of(wanted[0], config) if model_class or terms.model_class else None
            level = of_class or route.thinking or profile.thinking
        else:
            route = self._route([*wanted, *(() if terms.switches_models else config.fallback_models)])
            level = (route.thinking if model_class else None) or profile.thinking or route.thinking
            if wanted[1:] and wanted[-1] == "default" and route.model not in wanted and wanted[0] not in config.aliases:
                self._notes.append(
                    f'"{profile.name}" asks for {wanted[0]}, which is not set up, so {route.model} is used'
                )
        self._notes += filter(None, [route.note])
        fallbacks = (self._route([name]).model for name in config.fallback_models if terms.switches_models)
        return tuple(dict.fromkeys([route.model, *fallbacks])), pin.thinking or thinking or level or config.thinking

    def _route(self, wanted: Sequence[str]) -> Route:
        return routing.choose(wanted, self._config, self._check)

    def _if_known(self, model: str) -> str | None:
        for name in model, *routing.with_providers(model, self._config, self._lent):
            with suppress(RetinueError):
                self._route([name])
                return name
        self._notes.append(f'no usable model is named "{model}", so the default is used')
        return None


def _check_shape(name: str) -> None:
    """Only a worker knows its own providers and keys."""
    if not all(name.partition("/")):
        raise RetinueError(f'"{name}" is not an alias; write a model as PROVIDER/ID')
