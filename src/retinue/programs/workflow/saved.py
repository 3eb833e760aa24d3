"""Workflows that run by name."""

from pathlib import Path

from retinue.config.places import Places
from retinue.config.trust import Trust
from retinue.documents import read_text
from retinue.errors import RetinueError, unknown

BUILT_IN = Path(__file__).with_name("builtin")


def saved_workflows(places: Places) -> dict[str, Path]:
    """A trusted project's beat the user's, which beat the built-in ones."""
    trust = Trust(places.state)
    paths = [path for path in _scripts(places.project_workflows) if trust.was_approved(path)]
    return {path.stem: path for path in reversed([*paths, *_scripts([places.home / "workflows", BUILT_IN])])}


def read_saved(places: Places, name: str) -> tuple[Path, str]:
    for path in (path for path in _scripts(places.project_workflows) if path.stem == name):
        if (source := Trust(places.state).read(path)) is None:
            raise RetinueError(f"{path} is new; read it, then run `retinue trust`")
        return path, source
    if name not in (saved := saved_workflows(places)):
        raise unknown("file or saved workflow", name, saved)
    return saved[name], read_text(saved[name])


def _scripts(folders: list[Path]) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob("*.js"))]
