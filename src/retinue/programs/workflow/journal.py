"""A workflow's journal is its child runs. This matches a script's calls with them.

A call's key is its prompt and options, and the writers that had ended when it was made. So a call is replayed only if
it would find the files as it found them then.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable

import msgspec

from retinue.store.runs import Record
from retinue.types import Json


class Journal:
    def __init__(self, children: Iterable[Record]) -> None:
        self._unmatched = {child.key: child for child in children if not child.superseded}
        self._uses: Counter[str] = Counter()
        # A sum, so that the order in which they ended does not count.
        self._writers = 0

    def match(self, prompt: str, options: Json) -> tuple[str, Record | None]:
        """The call's key, and its earlier run if it has one."""
        that_matter = {name: value for name, value in options.items() if name not in ("label", "phase")}
        stem = digest(prompt, that_matter, str(self._writers))
        self._uses[stem] += 1
        key = f"{stem}-{self._uses[stem]}"
        return key, self._unmatched.pop(key, None)

    def ended(self, record: Record) -> None:
        if record.writes and record.started:
            self._writers += int(digest(record.id, record.finished), 16)

    def unmatched(self) -> list[Record]:
        return list(self._unmatched.values())


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]
