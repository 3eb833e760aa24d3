"""What a host's model may ask for. Children's tools do not pass through the host's own approvals."""

from contextlib import suppress

from retinue.engine.terms import Rights
from retinue.errors import RetinueError
from retinue.library.api import Retinue
from retinue.types import Ceiling


def rights_of_host(engine: Retinue, ceiling: Ceiling) -> Rights:
    places = engine.core.places
    folders = [places.project.root]
    with suppress(RetinueError):  # a broken configuration is reported by the first call
        folders += map(places.configured, engine.core.config.allowed_dirs)
    return Rights(ceiling, tuple(map(str, folders)), any_command=False)
