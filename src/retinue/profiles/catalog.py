"""Finding profiles and skills by name. The first source that has a name wins."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from retinue.documents import read_text
from retinue.errors import RetinueError, unknown
from retinue.profiles.frontmatter import split
from retinue.profiles.parsing import parse_profile
from retinue.profiles.profile import Profile

BUILT_IN = Path(__file__).with_name("builtin")
DEFAULT_PROFILE = "task"
_MOST_FOLDERS = 5000
_TO_TRUST = "after a look, run `retinue trust`"


class Source(Struct, frozen=True):
    folder: Path
    # Gives None for a file that is not trusted.
    read: Callable[[Path], str | None] = read_text


class Skill(Struct, frozen=True):
    name: str
    description: str
    path: Path
    text: str


class Catalog:
    """The profiles and skills of several sources.

    It reads a source only when a name has not been found before it. Files that were skipped end up in `notes`.
    """

    def __init__(self, profiles: Sequence[Source], skills: Sequence[Source]) -> None:
        self.notes: list[str] = []
        self._sources = profiles
        self._skill_sources = skills
        # The names that broken files seem to give themselves.
        self._claimed: dict[Path, str] = {}
        self._loaded: dict[Path, Profile | RetinueError | None] = {}

    def get(self, name: str) -> Profile:
        for source in self._sources:
            # The built-in files are named after their profiles, so one is enough to read.
            paths = [p for p in profile_files(source.folder) if source.folder != BUILT_IN or p.stem == name]
            loaded = {path: self._load(path, source) for path in paths}
            for profile in loaded.values():
                if isinstance(profile, Profile) and profile.name == name:
                    return profile
            for path, fault in loaded.items():
                # The profile that it would have shadowed may allow far more than its author meant to.
                if isinstance(fault, RetinueError) and name in (path.stem, self._claimed.get(path)):
                    raise RetinueError(f'cannot use the agent "{name}": {path}: {fault}')
        error = unknown("agent", name, (profile.name for profile in self.all()))
        raise RetinueError("\n".join([str(error), *dict.fromkeys(self.notes)]))

    def all(self) -> list[Profile]:
        """The profile that each name stands for."""
        found: dict[str, Profile] = {}
        for source in self._sources:
            for path in profile_files(source.folder):
                profile = self._load(path, source)
                if not isinstance(profile, Profile):
                    continue
                if winner := found.get(profile.name):
                    found[profile.name] = replace(winner, shadows=(*winner.shadows, profile.source))
                else:
                    found[profile.name] = profile
        return list(found.values())

    def skill(self, name: str) -> Skill | None:
        for source in self._skill_sources:
            for path in skill_files(source.folder):
                try:
                    skill = _read_skill(path, source)
                except RetinueError as error:
                    if path.parent.name == name:
                        self.notes.append(f"skipped {path}: {error}")
                    continue
                if name in (skill.name, path.parent.name):
                    return skill
        self.notes.append(f'no skill named "{name}" was found, so it is left out; add a folder {name}/ with a SKILL.md')
        return None

    def all_skills(self) -> list[Skill]:
        found: dict[str, Skill] = {}
        for source in self._skill_sources:
            for path in skill_files(source.folder):
                with suppress(RetinueError):  # nobody asked for it by name
                    skill = _read_skill(path, source)
                    found.setdefault(skill.name, skill)
        return list(found.values())

    def _load(self, path: Path, source: Source) -> Profile | RetinueError | None:
        if path not in self._loaded:
            self._loaded[path] = self._read_profile(path, source)
        return self._loaded[path]

    def _read_profile(self, path: Path, source: Source) -> Profile | RetinueError | None:
        """A file's profile, or what is wrong with it, or None if it is not trusted."""
        text = None
        try:
            text = source.read(path)
            profile = None if text is None else parse_profile(text, path)
        except RetinueError as error:
            self._note_claimed_name(path, text)
            self.notes.append(f"skipped {path}: {error}")
            return error
        if profile is None:
            self.notes.append(f"skipped profiles in {source.folder} that are new; {_TO_TRUST}")
            return None
        return replace(profile, source="built-in") if source.folder == BUILT_IN else profile

    def _note_claimed_name(self, path: Path, text: str | None) -> None:
        with suppress(RetinueError):
            text = text or read_text(path)
        if claim := re.search(r"""(?im)^name *[:=] *["']?([^\s"']+)""", text or ""):
            self._claimed[path] = claim[1]


def _read_skill(path: Path, source: Source) -> Skill:
    if (text := source.read(path)) is None:
        raise RetinueError(f"it is new; {_TO_TRUST}")
    entries, body = split(text, ("name", "description")) if text.lstrip().startswith("---") else ({}, text)
    return Skill(str(entries.get("name") or path.parent.name), str(entries.get("description") or ""), path, body)


def profile_files(folder: Path) -> list[Path]:
    return [path for path in _files(folder, ".md", ".toml") if path.stem.lower() not in ("readme", "skill")]


def skill_files(folder: Path) -> list[Path]:
    if folder.is_file():  # a host names its skills one by one
        return [folder]
    return [path for path in _files(folder, ".md") if path.stem.lower() == "skill"]


def _files(top: Path, *suffixes: str) -> Iterator[Path]:
    """The files below `top` with these suffixes.

    Links are followed, as people keep these with their dotfiles, but not round in circles or over the whole disk.
    """
    seen = set()
    for folder, subfolders, names in islice(os.walk(top, followlinks=True), _MOST_FOLDERS):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name != "node_modules")
        paths = (Path(folder, name) for name in sorted(names) if name[0] != "." and name.lower().endswith(suffixes))
        yield from filter(Path.is_file, paths)
