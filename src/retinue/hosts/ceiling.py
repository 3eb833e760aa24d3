"""What a host's model may ask for. Children's tools do not pass through the host's own approvals."""

from contextlib import suppress

from retinue.errors import RetinueError
from retinue.library.api import Retinue
from retinue.specs.options import Permissions
from retinue.types import Ceiling


def permissions_of_host(engine: Retinue, ceiling: Ceiling) -> Permissions:
    paths = engine.paths
    folders = [paths.project.root]
    with suppress(RetinueError):  # a broken configuration is reported by the first call
        folders += map(paths.configured, engine.config.allowed_dirs)
    return Permissions(ceiling, tuple(map(str, folders)), any_command=False)
