"""A quick pass over a YAML file's events, before anything is built: is it too large, or is a prompt cut short?"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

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
    # The key that it is the value of, and how many entries it may have.
    name: str | None
    most: int
    entries: int = 0
    key: yaml.ScalarEvent | None = None


def check_yaml(text: str, longest: Mapping[str, int]) -> None:
    """`longest` gives, for keys at the top, how many entries their lists may have."""
    next_event = yaml.CSafeLoader(text).get_event
    lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", text) if "#" in text else None
    # A few lines of aliases can stand for billions of values, so each counts for all that its anchor holds.
    values, sizes = 0, dict[str, int]()
    stack = [_Collection(False, None, 0, None, MAX_VALUES)]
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
        key, parent.key = parent.key, None
        values += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if values > MAX_VALUES:
            raise RetinueError(f"expands to more than {MAX_VALUES:,} keys and values; split it, or use fewer aliases")
        if parent.entries > parent.most:
            raise RetinueError(f"has more than {parent.most:,} {parent.name}; split it")
        if isinstance(event, yaml.ScalarEvent):
            if parent.is_mapping and parent.entries % 2:
                parent.key = event
            elif lines and key and key.value in _PROSE_KEYS and not event.style:
                _check_is_not_cut(lines, key, event)
        elif isinstance(event, yaml.CollectionStartEvent):
            name = key.value if key else None
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            most = longest.get(name or "", MAX_VALUES) if len(stack) == 2 and not is_mapping else MAX_VALUES
            stack.append(_Collection(is_mapping, event.anchor, values - 1, name, most))
            if event.anchor:
                sizes[event.anchor] = MAX_VALUES  # an alias within its own anchor never ends
            if len(stack) > _MAX_DEPTH:
                raise RetinueError("nested too deeply; flatten it")


def _check_is_not_cut(lines: list[str], key: yaml.ScalarEvent, value: yaml.ScalarEvent) -> None:
    assert key.start_mark and value.end_mark
    number = value.end_mark.line
    rest = lines[number][value.end_mark.column :]
    is_cut = rest.lstrip().startswith("#") and not _CLEAR_COMMENT.match(rest)
    if not rest.strip() and number + 1 < len(lines):
        number, rest = number + 1, lines[number + 1]
        is_cut = bool(re.match(rf" {{{key.start_mark.column + 1},}}#[^\s#]", rest))
    if is_cut:
        raise RetinueError(
            f'line {number + 1}: YAML takes "{rest.strip()[:40]}" for a comment, and would cut the {key.value} '
            f"there; put the whole {key.value} in quotes"
        )
