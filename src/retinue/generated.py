"""What tools generate in a project: caches, installed packages and build output. None of it is anyone's work."""

import os

CACHE_FOLDERS = frozenset(
    """
    __pycache__ .mypy_cache .pytest_cache .ruff_cache .hypothesis .turbo .parcel-cache .nyc_output .sass-cache
    """.split()
)
_PACKAGE_FOLDERS = frozenset("node_modules bower_components site-packages .pnpm-store .tox .nox".split())
# These names are also used for source code, so they count only where Git ignores them.
_BUILD_FOLDERS = frozenset(
    """
    build _build .build dist out target obj vendor deps Pods DerivedData coverage htmlcov logs log
    .cache .next .nuxt .output .svelte-kit .angular .gradle .terraform .dart_tool .stack-work .direnv .eggs .yarn
    """.split()
)
_BUILD_FOLDER_ENDINGS = (".egg-info", ".dist-info")
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_BUILD_FILE_ENDINGS = tuple(
    """
    .pyc .pyo .o .obj .a .so .dylib .dll .exe .class .d .log .pid .swp .swo .tsbuildinfo .eslintcache .coverage
    .DS_Store Thumbs.db .idea/workspace.xml
    """.split()
)


def is_environment(folder: str | os.PathLike[str]) -> bool:
    """Whether it is a virtual environment of Python's or conda's."""
    return any(os.path.exists(f"{folder}/{marker}") for marker in _ENVIRONMENT_MARKERS)


def is_generated_folder(folder: str, *, is_ignored: bool) -> bool:
    name = os.path.basename(folder)
    if name in CACHE_FOLDERS or name in _PACKAGE_FOLDERS:
        return True
    if is_ignored and (name in _BUILD_FOLDERS or name.endswith(_BUILD_FOLDER_ENDINGS)):
        return True
    return is_environment(folder) or os.path.exists(f"{folder}/CACHEDIR.TAG")


def is_generated_file(path: str) -> bool:
    """Whether a file that Git ignores is generated."""
    return path.endswith(_BUILD_FILE_ENDINGS)


def is_generated(path: str) -> bool:
    """Whether a file or a folder that Git ignores is generated."""
    return is_generated_folder(path, is_ignored=True) if os.path.isdir(path) else is_generated_file(path)
