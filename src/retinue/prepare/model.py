"""Which model a task runs on: the operator's pin, then the task's choice, its profile's, and the default."""

from collections.abc import Sequence
from contextlib import suppress

from retinue.config import routing
from retinue.config.routing import Route
from retinue.config.settings import Pin
from retinue.environment import Environment
from retinue.errors import RetinueError
from retinue.prepare.policies import SystemPolicy
from retinue.profiles.profile import Profile
from retinue.types import Thinking


class ModelChoice:
    def __init__(self, environment: Environment, policy: SystemPolicy, notes: list[str], *, is_remote: bool) -> None:
        self._config = environment.config
        self._check = _check_shape if is_remote else environment.models.endpoint
        self._hosts_models = environment.host.models.known if environment.host.models else {}
        self._policy = policy
        self._notes = notes

    def choose(
        self, asked: str | None, model_class: str | None, thinking: Thinking | None, profile: Profile
    ) -> tuple[tuple[str, ...], Thinking | None]:
        """The model with its fallbacks, and the thinking level."""
        pin = self._config.agents.get(profile.name, Pin())
        if asked and self._policy.any_model:
            asked = self._if_known(asked)
        if pin.model and asked:
            self._notes.append(f'"{profile.name}" is pinned to {pin.model} in config.toml, so {asked} is not used')
        if named := pin.model or asked:
            route, level = self._named_model(named, model_class, profile)
        else:
            route, level = self._preferred_model(model_class, profile)
        if route.note:
            self._notes.append(route.note)
        return self._with_fallbacks(route.model), pin.thinking or thinking or level or self._config.thinking

    def _named_model(self, name: str, model_class: str | None, profile: Profile) -> tuple[Route, Thinking | None]:
        """The route to a model that was named. One that stands in for a class's own keeps that class's level."""
        route = self._route([name])
        of_class = None
        if model_class or self._policy.model_class:
            of_class = routing.level_of(self._preferences(model_class, profile)[0], self._config)
        return route, of_class or route.thinking or profile.thinking

    def _preferred_model(self, model_class: str | None, profile: Profile) -> tuple[Route, Thinking | None]:
        """The route to the first usable model that the class or the profile prefers."""
        preferred = self._preferences(model_class, profile)
        stand_ins = () if self._policy.switches_models else self._config.fallback_models
        route = self._route([*preferred, *stand_ins])
        fell_to_default = len(preferred) > 1 and preferred[-1] == "default" and route.model not in preferred
        if fell_to_default and preferred[0] not in self._config.aliases:
            missing = f'"{profile.name}" asks for {preferred[0]}, which is not set up'
            self._notes.append(f"{missing}, so {route.model} is used")
        if model_class:
            return route, route.thinking or profile.thinking
        return route, profile.thinking or route.thinking

    def _preferences(self, model_class: str | None, profile: Profile) -> Sequence[str]:
        if model_class:
            return [model_class]
        if profile.models:
            return profile.models
        usual = self._policy.model_class
        return [usual] if usual and usual in self._config.aliases else ["default"]

    def _with_fallbacks(self, model: str) -> tuple[str, ...]:
        if not self._policy.switches_models:
            return (model,)
        fallbacks = (self._route([name]).model for name in self._config.fallback_models)
        return tuple(dict.fromkeys([model, *fallbacks]))

    def _route(self, wanted: Sequence[str]) -> Route:
        return routing.choose(wanted, self._config, self._check)

    def _if_known(self, model: str) -> str | None:
        for name in model, *routing.with_providers(model, self._config, self._hosts_models):
            with suppress(RetinueError):
                self._route([name])
                return name
        self._notes.append(f'no usable model is named "{model}", so the default is used')
        return None


def _check_shape(name: str) -> None:
    """Check the form of a name, and no more: only a worker knows its own providers and keys."""
    if not all(name.partition("/")):
        raise RetinueError(f'"{name}" is not an alias; write a model as PROVIDER/ID')
