"""A quick pass over a YAML file's events, before anything is built: is it too large, or is a prompt cut short?"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, takewhile

import yaml

from retinue.errors import RetinueError

MAX_VALUES = 1_000_000
_MAX_DEPTH = 200
# The keys whose values a person writes for a model to read.
_PROSE_KEYS = frozenset({"prompt", "systemPrompt", "brief", "description", "task", "review"})
# Only a comment that is set well apart can be told from the rest of a sentence.
_CLEAR_COMMENT = re.compile(r"(  +|\t+)#(\s|$)")


@dataclass(slots=True)
class _Collection:
    is_mapping: bool
    anchor: str | None
    values_before: int
    # The key that it is the value of.
    name: str | None
    entries: int = 0
    key: yaml.ScalarEvent | None = None


def check_yaml(text: str, longest: int | None) -> None:
    """Refuse YAML that is too large, or that cuts a prompt short. A list or a map may have `longest` entries."""
    next_event = yaml.CSafeLoader(text).get_event
    lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", text) if "#" in text else None
    # A few lines of aliases can stand for billions of values, so each counts for all that its anchor holds.
    values = 0
    sizes: dict[str, int] = {}
    stack = [_Collection(False, None, 0, None)]
    anchored: dict[str | None, yaml.ScalarEvent] = {}
    while event := next_event():
        parent = stack[-1]
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
            if parent.anchor:
                sizes[parent.anchor] = values - parent.values_before
            continue
        if not isinstance(event, yaml.NodeEvent):
            continue
        parent.entries += 1
        key = parent.key
        parent.key = None
        values += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if values > MAX_VALUES:
            raise RetinueError(f"expands to more than {MAX_VALUES:,} keys and values; split it, or use fewer aliases")
        if longest and parent.entries > longest * (2 if parent.is_mapping else 1):
            raise RetinueError(f"has more than {longest:,} {parent.name or 'entries'}; split it")
        if isinstance(event, yaml.ScalarEvent):
            if event.anchor:
                anchored[event.anchor] = event
            if parent.is_mapping and parent.entries % 2:
                parent.key = event
            elif lines and key and key.value in _PROSE_KEYS:
                _check_is_not_cut(lines, key, event)
        elif isinstance(event, yaml.AliasEvent):
            if lines and key and key.value in _PROSE_KEYS and event.anchor in anchored:
                _check_is_not_cut(lines, key, anchored[event.anchor])
        else:
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            stack.append(_Collection(is_mapping, event.anchor, values - 1, key.value if key else None))
            if event.anchor:
                sizes[event.anchor] = MAX_VALUES  # an alias within its own anchor never ends
            if len(stack) > _MAX_DEPTH:
                raise RetinueError("nested too deeply; flatten it")


def _check_is_not_cut(lines: list[str], key: yaml.ScalarEvent, value: yaml.ScalarEvent) -> None:
    if not value.style and (comment := next(_doubtful_comments(lines, key, value), None)):
        number, text = comment
        raise RetinueError(
            f'line {number + 1}: YAML takes "{text.strip()[:40]}" for a comment, and would cut the {key.value} '
            f"there; put the whole {key.value} in quotes"
        )


def _doubtful_comments(lines: list[str], key: yaml.ScalarEvent, value: yaml.ScalarEvent) -> Iterator[tuple[int, str]]:
    """The comments around an unquoted value that may have been meant as part of it, with their lines."""
    assert key.start_mark
    assert key.end_mark
    assert value.start_mark
    assert value.end_mark
    first = value.start_mark.line
    last = value.end_mark.line
    ends = [(last, lines[last][value.end_mark.column :])]
    if key.end_mark.line < first:
        ends.append((key.end_mark.line, lines[key.end_mark.line][key.end_mark.column :].partition(":")[2]))
    for number, rest in ends:
        if rest.lstrip().startswith("#") and not _CLEAR_COMMENT.match(rest):
            yield number, rest
    following = takewhile(lambda number: lines[number].lstrip()[:1] in ("", "#"), range(last + 1, len(lines)))
    for number in chain(range(key.end_mark.line + 1, first), following):
        # Indented as the value's own lines are.
        if re.match(rf" {{{key.start_mark.column + 1},}}#", lines[number]):
            yield number, lines[number]
