"""Between Python types and JSON Schema, for msgspec's types and pydantic's alike."""

from typing import Any

import msgspec

from retinue.types import Json


def schema_of(kind: Any) -> Json:
    """The schema of a type, written out in place where it can be: not every provider follows a `$ref`."""
    definitions: Json = {}

    def from_pydantic(model: Any) -> Json:
        if not hasattr(model, "model_json_schema"):
            raise TypeError(f"{model!r} has no JSON form")
        schema: Json = model.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema

    root = msgspec.json.schema(kind, schema_hook=from_pydantic)
    definitions.update(root.pop("$defs", {}))
    recursive: set[str] = set()

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        # A `title` here only repeats a Python name, at a cost in every request. As a property, it is no string.
        plain = {k: expand(v, within) for k, v in node.items() if not (k == "title" and isinstance(v, str))}
        if "anyOf" in plain or "oneOf" in plain:
            plain.pop("discriminator", None)  # it points into the definitions
        reference = plain.get("$ref")
        if not isinstance(reference, str):
            return plain
        name = reference.rpartition("/")[2]
        if name in within:
            recursive.add(name)
            return plain
        del plain["$ref"]
        return expand(definitions[name], (*within, name)) | plain

    schema: Json = expand(root, ())
    return schema | {"$defs": definitions} if recursive else schema


def build(kind: Any, value: Any) -> Any:
    """A `kind` made from JSON data. Raises `ValueError` with the reason if the data does not fit."""
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=_pydantic_model)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def to_json(value: Any) -> str:
    return msgspec.json.encode(value, enc_hook=_plain).decode()


def _pydantic_model(model: Any, value: Any) -> Any:
    # As JSON, because a strict model takes a date or an enum only from there.
    return model.model_validate_json(msgspec.json.encode(value))


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)
