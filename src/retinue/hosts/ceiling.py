"""What a host's model may ask for. Children's tools do not pass through the host's own approvals."""

from contextlib import suppress

from retinue.engine.terms import Rights
from retinue.errors import RetinueError
from retinue.library.api import Retinue


def rights_of_host(engine: Retinue, *, read_only: bool) -> Rights:
    places = engine.core.places
    folders = [places.project.root]
    with suppress(RetinueError):  # a broken configuration is reported by the first call
        folders += map(places.configured, engine.core.config.allowed_dirs)
    return Rights("read" if read_only else "exec", tuple(map(str, folders)), any_command=False)
