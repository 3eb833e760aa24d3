"""Workflows that run by name."""

from pathlib import Path

from retinue.config.paths import Paths
from retinue.config.trust import Trust
from retinue.documents import read_text
from retinue.errors import RetinueError, unknown

BUILT_IN = Path(__file__).with_name("builtin")


def saved_workflows(paths: Paths) -> dict[str, Path]:
    """The scripts by name. A trusted project's beat the user's, which beat the built-in ones."""
    trust = Trust(paths.state)
    trusted = [path for path in _scripts(paths.project_workflows) if trust.was_approved(path)]
    return {path.stem: path for path in reversed([*trusted, *_scripts([paths.home / "workflows", BUILT_IN])])}


def read_saved(paths: Paths, name: str) -> tuple[Path, str]:
    for path in (path for path in _scripts(paths.project_workflows) if path.stem == name):
        if (source := Trust(paths.state).read(path)) is None:
            raise RetinueError(f"{path} is new; read it, then run `retinue trust`")
        return path, source
    if name not in (saved := saved_workflows(paths)):
        raise unknown("file or saved workflow", name, saved)
    return saved[name], read_text(saved[name])


def _scripts(folders: list[Path]) -> list[Path]:
    return [path for folder in folders for path in sorted(folder.glob("*.js"))]
