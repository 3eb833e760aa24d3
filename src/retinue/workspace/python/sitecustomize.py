"""Loaded by every Python that a child starts in a copy of the project. It points editable installs at that copy.

It runs on the project's interpreter, which may be much older than Retinue's.
"""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder

SOURCE, COPY, *SHARED = os.environ.get("RETINUE_REDIRECT", "\n").split("\n")


def _moved(path: str) -> str:
    real = os.path.realpath(path) + "/"
    if not real.startswith(SOURCE + "/") or any(real.startswith(folder + "/") for folder in [COPY, *SHARED]):
        return path
    return COPY + real[len(SOURCE) : -1]


class _Redirected:
    """Wraps the import hook of an editable install, which maps names to files without using `sys.path`."""

    def __init__(self, finder: "importlib.abc.MetaPathFinder") -> None:
        self._finder = finder

    def __getattr__(self, name: str) -> object:
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: None = None, target: None = None) -> "importlib.machinery.ModuleSpec | None":
        spec = self._finder.find_spec(name, path, target)
        if spec is None:
            return None
        folders = spec.submodule_search_locations
        if folders:
            folders = [_moved(folder) for folder in folders]
        if not (spec.has_location and spec.origin) or _moved(spec.origin) == spec.origin:
            spec.submodule_search_locations = folders
            return spec
        if not os.path.exists(_moved(spec.origin)):
            return None
        return importlib.util.spec_from_file_location(name, _moved(spec.origin), submodule_search_locations=folders)


def _redirect() -> None:
    sys.path[:] = [_moved(entry) if os.path.isabs(entry) else entry for entry in sys.path]
    for position, finder in enumerate(sys.meta_path):
        if not getattr(finder, "__module__", "").startswith(("_frozen", "_distutils", "_virtualenv")):
            sys.meta_path[position] = _Redirected(finder)  # type: ignore[arg-type, call-overload]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools keeps namespace packages in tables of its own
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(_moved, folders)
            mapping = getattr(module, "MAPPING", {})
            mapping.update({package: _moved(path) for package, path in mapping.items()})


def _run_the_one_that_this_hides() -> None:
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != os.path.dirname(__file__)])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if SOURCE:
    _redirect()
_run_the_one_that_this_hides()
