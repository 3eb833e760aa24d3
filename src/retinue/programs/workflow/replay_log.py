"""A workflow's replay log is its child runs. This matches a script's calls with them.

A call's key is its prompt and options, and the writers that had ended when it was made. So a call is replayed only if
it would find the files as it found them then.
"""

import hashlib
import math
from collections import Counter

import msgspec

from retinue.store.runs import Record, Runs
from retinue.types import Json


class ReplayLog:
    def __init__(self, runs: Runs, workflow: str) -> None:
        self._runs = runs
        self.earlier = runs.children(workflow)
        self._unmatched = {child.key: child for child in self.earlier if child.key}  # the latest of each
        self._uses: Counter[str] = Counter()
        # A sum, so that the order in which they ended does not count.
        self._writers = 0
        # How many results the script has had.
        self.position = 0
        self._replayed: set[str] = set()
        self._forgotten: set[str] = set()
        # Those of the last pass that have not been replayed, the first to end last.
        writers = (
            each
            for each in self.earlier
            if _wrote(each) and each.position is not None and each.key and not each.superseded
        )
        self._writers_to_come = sorted(writers, key=lambda each: -(each.finished or 0))

    def match(self, prompt: str, options: Json) -> tuple[str, Record | None]:
        """The call's key, and its earlier run if it has one."""
        that_matter = {name: value for name, value in options.items() if name not in ("label", "phase")}
        stem = digest(prompt, that_matter, str(self._writers))
        self._uses[stem] += 1
        key = f"{stem}-{self._uses[stem]}"
        return key, self._unmatched.pop(key, None)

    def is_stale(self, record: Record) -> bool:
        """Whether a call waited in the queue, and so saw the work of a writer that has not been replayed."""
        while self._writers_to_come and self._writers_to_come[-1].id in self._replayed:
            self._writers_to_come.pop()
        first_gap = self._writers_to_come[-1].finished if self._writers_to_come else None
        return (record.started or 0) >= (first_gap or math.inf)

    def ended(self, key: str, record: Record | None, *, replayed: bool) -> None:
        if record:
            if (record.position, record.superseded) != (self.position, 0) or record.id in self._forgotten:
                self._runs.set_place(record.id, key, self.position)
            if replayed:
                self._replayed.add(record.id)
            if _wrote(record):
                self._writers += int(digest(record.id, record.finished), 16)
        self.position += 1

    def before_writing(self, going_on: set[str]) -> None:
        """Keep later passes from replaying what this one has not: files are about to change, perhaps over its work."""
        left = (
            each
            for each in self.earlier
            if each.id not in self._replayed and each.id not in going_on and each.id not in self._forgotten
        )
        if doomed := [each.id for each in left if _wrote(each) or self.is_stale(each)]:
            self._runs.forget_keys(doomed)
            self._forgotten.update(doomed)


def _wrote(record: Record) -> bool:
    return bool(record.writes and record.started)


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]
