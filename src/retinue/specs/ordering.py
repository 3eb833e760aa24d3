"""Task order: the order in which a batch's writers take turns and its work lands."""

import heapq
from collections.abc import Mapping, Sequence

from retinue.errors import RetinueError, unknown


def task_order(needs: Mapping[str, Sequence[str]]) -> list[str]:
    """Input order, except that each task comes after those it depends on."""
    names = list(needs)
    dependents: dict[str, list[int]] = {name: [] for name in names}
    for position, name in enumerate(names):
        for need in needs[name]:
            if need not in needs:
                raise RetinueError(f"{name}: unknown dependency: {unknown('task', need, names)}")
            dependents[need].append(position)
    waiting = [len(needs[name]) for name in names]
    ready = [position for position, count in enumerate(waiting) if not count]
    order = []
    while ready:
        name = names[heapq.heappop(ready)]
        order.append(name)
        for position in dependents[name]:
            waiting[position] -= 1
            if not waiting[position]:
                heapq.heappush(ready, position)
    if stuck := {name: None for name, count in zip(names, waiting, strict=True) if count}:
        raise RetinueError(f"the dependencies form a cycle: {' -> '.join(_cycle(needs, stuck))}; remove one of them")
    return order


def _cycle(needs: Mapping[str, Sequence[str]], stuck: dict[str, None]) -> list[str]:
    seen: dict[str, int] = {}
    name = next(iter(stuck))
    while name not in seen:
        seen[name] = len(seen)
        name = next(need for need in needs[name] if need in stuck)
    return [*list(seen)[seen[name] :], name]
