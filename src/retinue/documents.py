"""Reading the files that people write: TOML, YAML and JSON, into checked types."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from retinue.errors import RetinueError, unknown

T = TypeVar("T")
MAX_BYTES = 16 * 2**20
_YAML_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9_]*)",
    "float": r"-?[0-9]+\.[0-9]+([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise RetinueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise RetinueError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise RetinueError(f"cannot read {str(path)!r}: {error}") from None
    if len(text) > limit:
        raise RetinueError(f"{path} is larger than {limit // 2**20} MB; split it or shorten it")
    return text


def read_data(path: Path, longest: int | None = None) -> Any:
    """A JSON file, or under any other suffix a YAML one.

    YAML is slow to build, so it is first refused if a list or a map has more than `longest` entries.
    """
    text = read_text(path)
    with blamed_on(path):
        return parse_json(text) if path.suffix.lower() == ".json" else parse_yaml(text, longest)


@contextmanager
def blamed_on(source: object) -> Iterator[None]:
    """Put the name of a file or a task in front of any complaint about it."""
    try:
        yield
    except RetinueError as error:
        raise type(error)(f"{source}: {error}") from None
    except RecursionError:
        raise RetinueError(f"{source}: nested too deeply; flatten it") from None


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(text, type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise RetinueError(f"not valid TOML: {error}") from None


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise RetinueError(f"not valid JSON: {error}") from None


def parse_yaml(text: str, longest: int | None = None) -> Any:
    import yaml

    from retinue.yaml_checks import check_yaml

    try:
        check_yaml(text, longest)
        return yaml.load(text, _yaml_loader())
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise RetinueError(f"not valid YAML: {problem}") from None


def convert(value: Any, kind: type[T]) -> T:
    """`value` as a `kind`, or an error that points at the field."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except UnicodeError:
        raise RetinueError("holds text that is not valid Unicode; save it as UTF-8") from None
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        place = place.strip(".`")
        if field := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            problem = str(unknown("field", field[1], _fields_at(kind, place)))
        elif choice := re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL):
            problem = str(unknown("choice", choice[1], _fields_at(kind, place)))
        raise RetinueError(f"{_with_key(value, kind, place)}: {problem}" if place else problem) from None


def checked(value: T) -> T:
    """A Struct that a caller made, with its types and bounds checked. Python does not check them."""
    try:
        return convert(msgspec.to_builtins(value), type(value))
    except TypeError as error:
        raise RetinueError(str(error)) from None


def _with_key(value: Any, kind: type, place: str) -> str:
    """`place`, with the key of a table's entry in it.

    msgspec writes `providers[...]` for an entry of a table, so each entry is tried alone to learn its key.
    """
    name, hidden, rest = place.partition("[...]")
    if hidden and isinstance(value, dict) and isinstance(value.get(name), dict):
        for key, entry in value[name].items():
            try:
                msgspec.convert(value | {name: {key: entry}}, kind, strict=False)
            except msgspec.ValidationError as error:
                if place in str(error):
                    return f"{name}.{key}{rest}"
    return place


def _fields_at(kind: type, place: str) -> list[str]:
    """The field names, or the choices, that are valid at a place such as `tasks[0].limits`."""
    from msgspec import inspect

    def members(node: Any) -> list[Any]:
        if isinstance(node, inspect.UnionType):
            return [member for each in node.types for member in members(each)]
        inner = getattr(node, "item_type", None) or getattr(node, "value_type", None)
        return members(inner) if inner else [node]

    def fields(nodes: list[Any]) -> list[Any]:
        return [field for node in nodes for field in getattr(node, "fields", ())]

    nodes = members(inspect.type_info(kind))
    for name in re.findall(r"[A-Za-z_]\w*", place):
        nodes = [member for field in fields(nodes) if field.encode_name == name for member in members(field.type)]
    choices = [choice for node in nodes for choice in getattr(node, "values", ())]
    return [field.encode_name for field in fields(nodes)] + choices


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f'the key "{key}" is given twice')
        mapping[key] = value
    return mapping


@cache
def _yaml_loader() -> Any:
    import yaml

    class Loader(yaml.CSafeLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            _without_repeats([(key.value, None) for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            return super().construct_mapping(node, deep)

    # Only what JSON has. So `off`, `no`, `010`, `1:30` and dates stay text.
    Loader.yaml_implicit_resolvers = {}
    for tag, pattern in _YAML_SCALARS.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"^({pattern})$"), None)
    return Loader
