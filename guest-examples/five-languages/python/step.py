"""Ranks a ticket by how its message is worded."""

import re

from wasmstep import Context, export

PRESSING = re.compile(r"\b(again|(?:second|third) time|today|urgent|asap|chargeback)\b", re.IGNORECASE)


@export(
    description="Ranks a ticket by how its message is worded",
    input={
        "type": "object",
        "required": ["message", "amountCents"],
        "properties": {"message": {"type": "string"}, "amountCents": {"type": "integer"}},
    },
    output={
        "type": "object",
        "required": ["amountCents", "urgent", "signs"],
        "properties": {"amountCents": {"type": "integer"}, "urgent": {"type": "boolean"}, "signs": {"type": "array"}},
    },
)
def rank(ctx: Context) -> dict[str, object]:
    signs = sorted({sign.lower() for sign in PRESSING.findall(ctx.input["message"])})
    return {"amountCents": ctx.input["amountCents"], "urgent": len(signs) >= 2, "signs": signs}
