"""Moving Git objects between repositories that share no disk."""

from collections.abc import Sequence

from retinue.workspace.git import Git

_LOOSE_BYTES = 2**18


def known(git: Git, ids: Sequence[str]) -> list[str]:
    lines = git.line("cat-file", "--batch-check=%(objectname)", stdin="\n".join(ids).encode()).splitlines()
    return [line for line in lines if " " not in line]


def _range(wanted: Sequence[str], haves: Sequence[str]) -> bytes:
    return "\n".join([*wanted, *(f"^{have}{part}" for have in haves for part in ("", "^{tree}"))]).encode() + b"\n"


def size(git: Git, wanted: Sequence[str], haves: Sequence[str]) -> int:
    return int(git.line("rev-list", "--objects", "--disk-usage", "--stdin", stdin=_range(wanted, haves)))


def pack(git: Git, wanted: Sequence[str], haves: Sequence[str]) -> bytes:
    """All that `wanted` needs and `haves` lack. This is a bundle's content, which needs no refs to name it."""
    git = git.using(GIT_NO_REPLACE_OBJECTS="1")  # the other end lacks this one's grafts
    objects = git.raw("rev-list", "--objects", "--stdin", stdin=_range(wanted, haves))
    if not objects:
        return b""
    return git.raw("pack-objects", "-q", "--stdout", "--delta-base-offset", stdin=objects)


def unpack(git: Git, data: bytes, *, strict: bool = False) -> None:
    """Store the objects of a pack. `strict` refuses what is malformed, such as a path inside `.git`."""
    if not data:
        return
    command = ["unpack-objects", "-q"] if len(data) < _LOOSE_BYTES else ["index-pack", "--stdin"]
    if strict:
        command.append("--strict")
    git.raw(*command, stdin=data)
