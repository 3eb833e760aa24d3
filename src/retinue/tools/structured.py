"""The `structured_output` tool, which ends a task with data that fits the caller's schema."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from retinue.errors import RetinueError
from retinue.messages import ToolResult, ToolSpec
from retinue.texts import one_line
from retinue.tools import shapes
from retinue.tools.tool import Tool, ToolError, manual
from retinue.types import Json

NAME = "structured_output"
_MOST_ERRORS = 10
# Providers take only a plain object as a tool's parameters, so any other schema is asked for under `value`.
_NOT_PLAIN = {"anyOf", "oneOf", "allOf", "$ref", "enum", "not"}


def checked_schema(shape: Any) -> Json:
    """The JSON Schema for a schema or a Python type, or an error that says what is wrong with it."""
    import jsonschema
    import msgspec
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        schema: Json = (
            msgspec.json.decode(msgspec.json.encode(shape)) if isinstance(shape, dict) else shapes.schema_of(shape)
        )
        _validator_class(schema).check_schema(schema)
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        for reference in _references(schema):
            resolver.lookup(reference)
    except jsonschema.SchemaError as error:
        raise RetinueError(f"the schema is not valid JSON Schema at {error.json_path}: {error.message}") from None
    except Unresolvable as error:
        raise RetinueError(f'the schema refers to "{error.ref}", which is not in it; put that under $defs') from None
    except (TypeError, ValueError, AttributeError) as error:
        raise RetinueError(f"cannot use the schema: {error}; give JSON Schema, a dataclass or a model") from None
    return schema


def output_tool(schema: Json, python_type: Any = None) -> Tool:
    from referencing import Registry

    # With an empty registry, no reference is ever fetched.
    validator = _validator_class(schema)(schema, registry=Registry())
    wrapped = not _is_plain_object(schema)

    async def run(arguments: Json) -> ToolResult:
        if wrapped and "value" not in arguments:
            raise ToolError("Put the result under `value`, and call again.")
        data = arguments["value"] if wrapped else arguments
        errors = [
            f"{e.json_path}: {one_line(e.message, 300)}" for e in islice(validator.iter_errors(data), _MOST_ERRORS)
        ]
        if python_type and not errors:
            try:
                shapes.build(python_type, data)
            except ValueError as error:
                errors = [str(error)]
        if errors:
            raise ToolError("That does not fit the schema. Correct it and call again.\n" + "\n".join(errors))
        return ToolResult("Accepted.", final=True, data=data)

    return Tool(ToolSpec(NAME, manual(NAME), _under_value(schema) if wrapped else schema | {"type": "object"}), run)


def _is_plain_object(schema: Json) -> bool:
    is_object = schema["type"] == "object" if "type" in schema else "properties" in schema
    return is_object and _NOT_PLAIN.isdisjoint(schema)


def _validator_class(schema: Json) -> Any:
    import jsonschema

    return jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)


def _under_value(schema: Json) -> Json:
    # References to the schema's root must follow it down.
    to_root = r'("\$ref": "#)(?!/\$defs/|/definitions/)(?=["/])'
    schema = json.loads(re.sub(to_root, r"\1/properties/value", json.dumps(schema)))
    hoisted: Json = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    value = {key: each for key, each in schema.items() if key not in (*hoisted, "$schema")}
    return {"type": "object", "properties": {"value": value}, "required": ["value"], **hoisted}


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield node["$ref"]
        for child in node.values():
            yield from _references(child)
    elif isinstance(node, list):
        for child in node:
            yield from _references(child)
