"""Names for tasks, from labels that may repeat or hold anything."""

from collections import Counter
from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._uses: Counter[str] = Counter()

    def after(self, label: str) -> str:
        """A name that nobody has, and that is as close to `label` as it can be."""
        name = stem = "".join(c if c.isprintable() and c != "/" else "-" for c in label[:90]).strip() or "agent"
        while name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}.{self._uses[stem] + 1}"
        self._taken.add(name)
        return name
