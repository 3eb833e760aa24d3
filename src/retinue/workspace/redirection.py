"""Making a child's commands see the child's code, where the environment would lead them to the source tree's."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from retinue.generated import is_environment

_PYTHON_HOOK = Path(__file__).with_name("python")
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "MYPYPATH", "RUBYLIB", "PERL5LIB", "CLASSPATH", "GOPATH")


def dependencies(source: Path, env: Mapping[str, str], ignored_folders: Iterable[str]) -> list[Path]:
    """The folders in the source tree that hold installed packages, and none of the project's own code."""
    folders = [entry for entry in env.get("PATH", "").split(os.pathsep) if entry.startswith("/")]
    on_path = (Path(os.path.realpath(folder)).parent for folder in folders)
    candidates = {*on_path, *source.iterdir(), *(source / folder for folder in ignored_folders)}
    return sorted(path for path in candidates if source in path.parents and _holds_packages(path))


def _holds_packages(folder: Path) -> bool:
    return folder.name == "node_modules" or is_environment(folder)


def environment(source: Path, copy: Path, shared: list[Path], env: Mapping[str, str]) -> dict[str, str]:
    """The variables to change. `shared` are the folders in the source that commands may go on using."""

    def moved(entry: str) -> str:
        real = Path(os.path.realpath(entry))
        if not os.path.isabs(entry) or not real.is_relative_to(source) or any(map(real.is_relative_to, shared)):
            return entry
        return str(copy / real.relative_to(source))

    changed = {
        name: os.pathsep.join(map(moved, env[name].split(os.pathsep))) for name in _SEARCH_PATHS if env.get(name)
    }
    changed["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_PYTHON_HOOK), changed.get("PYTHONPATH")]))
    changed["RETINUE_REDIRECT"] = "\n".join(map(str, [source, copy, _PYTHON_HOOK, *shared]))
    return changed


def readable(shared: list[Path]) -> list[Path]:
    return [*shared, _PYTHON_HOOK]
