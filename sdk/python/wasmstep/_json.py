"""JSON as the host takes it."""

import json
from typing import Any

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def read(text: str | None) -> Any:
    """Reads JSON text, if there is any."""
    return None if text is None else json.loads(text)


def write(value: object) -> str:
    """Writes JSON text, or raises for what JSON cannot hold."""
    text = _ENCODER.encode(value)
    if not text.isascii():
        text.encode()  # Raises for a lone surrogate, which would trap on its way to the host.
    return text
