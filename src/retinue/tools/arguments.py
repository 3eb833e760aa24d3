"""One Struct gives a tool both its schema and the check of its arguments."""

from collections.abc import Collection
from typing import Annotated, Any

from msgspec import Meta, Struct

from retinue.messages import ToolSpec
from retinue.tools.shapes import schema_of

Text = Annotated[str, Meta(pattern=r"\S")]
Milliseconds = Annotated[float, Meta(ge=0, le=1e12)]
# Checked, but not worth their bytes in every request.
_UNSAID = ("default", "description", "pattern", "maximum", "minimum", "additionalProperties")


class Arguments(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, kw_only=True):
    pass


def tool(name: str, description: str, kind: type, hidden: Collection[str] = (), *, read_only: bool = False) -> ToolSpec:
    """The spec of a tool whose arguments are a `kind`. `hidden` are fields and choices to leave out, at any depth."""

    def lean(node: Any) -> Any:
        choices = [choice for choice in node.get("anyOf", ()) if choice != {"type": "null"}]
        if choices:
            return lean(choices[0]) if len(choices) == 1 else {"anyOf": list(map(lean, choices))}
        kept = {key: value for key, value in node.items() if key not in _UNSAID and value != []}
        if "enum" in kept:  # some providers refuse one without a type
            kept = {"type": "string", "enum": [choice for choice in kept["enum"] if choice not in hidden]}
        if "items" in kept:
            kept["items"] = lean(kept["items"])
        if "properties" in kept:
            kept["properties"] = {key: lean(each) for key, each in kept["properties"].items() if key not in hidden}
        return kept

    return ToolSpec(name, description, lean(schema_of(kind)), read_only)
