"""Requests over `wasi:http`, to what the node's `allow.http` grants."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from componentize_py_types import Err, Ok
from wit_world.imports import outgoing_handler, streams, types

from wasmstep import PermanentError

_MOST_IN_ONE_WRITE = 4096
_MOST_IN_ONE_READ = 1 << 20


@dataclass(frozen=True)
class Response:
    """A whole response. Header names are in lower case, and a repeated header's values are joined."""

    status: int
    headers: dict[str, str]
    body: bytes

    def json(self) -> Any:
        """The body, read as JSON."""
        return json.loads(self.body)


def request(method: str, url: str, *, headers: Mapping[str, str] | None = None, body: bytes | str = b"") -> Response:
    """Sends a request. Any status is returned, and no redirect is followed.

    Raises `PermanentError` for a request that is malformed or not granted, and `ConnectionError` otherwise.
    """
    content = body.encode() if isinstance(body, str) else body
    try:
        outgoing = _outgoing(method.upper(), url, headers or {}, len(content))
    except Err:
        raise PermanentError(f"{method} {url}: the method, the URL or a header is not allowed") from None
    try:
        return _exchange(outgoing, content)
    except Err as error:
        if isinstance(error.value, types.ErrorCode_HttpRequestDenied):
            raise PermanentError(f"{method} {url} is not in the node's `allow.http`") from None
        raise ConnectionError(f"{method} {url} failed: {error.value}") from None


def _outgoing(method: str, url: str, headers: Mapping[str, str], length: int) -> types.OutgoingRequest:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise PermanentError(f"{url}: the URL must start with http:// or https://")
    fields = types.Fields()
    lowercase = {name.lower(): value for name, value in headers.items()}
    for name, value in (lowercase | ({"content-length": str(length)} if length else {})).items():
        fields.append(name, value.encode())
    outgoing = types.OutgoingRequest(fields)
    outgoing.set_method(types.Method_Other(method))
    outgoing.set_scheme(types.Scheme_Https() if parts.scheme == "https" else types.Scheme_Http())
    outgoing.set_authority(parts.netloc)
    outgoing.set_path_with_query((parts.path or "/") + (f"?{parts.query}" if parts.query else ""))
    return outgoing


def _exchange(outgoing: types.OutgoingRequest, content: bytes) -> Response:
    body = outgoing.body()
    with outgoing_handler.handle(outgoing, None) as pending:
        # A server may answer, or the host refuse, before the body is through. The response tells which.
        with suppress(Err):
            with body.write() as stream:
                for start in range(0, len(content), _MOST_IN_ONE_WRITE):
                    stream.blocking_write_and_flush(content[start : start + _MOST_IN_ONE_WRITE])
            types.OutgoingBody.finish(body, None)
        with pending.subscribe() as ready:
            ready.block()
        outcome = pending.get()
    assert isinstance(outcome, Ok), "the response is ready, and taken once"
    if isinstance(outcome.value, Err):
        raise outcome.value
    with outcome.value.value as response:
        return Response(response.status(), _headers(response), _body(response))


def _headers(response: types.IncomingResponse) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    with response.headers() as fields:
        for name, value in fields.entries():
            values.setdefault(name.lower(), []).append(value.decode("latin-1"))
    return {name: ", ".join(repeats) for name, repeats in values.items()}


def _body(response: types.IncomingResponse) -> bytes:
    chunks: list[bytes] = []
    with response.consume() as body, body.stream() as stream:
        try:
            while True:
                chunks.append(stream.blocking_read(_MOST_IN_ONE_READ))
        except Err as error:
            if not isinstance(error.value, streams.StreamError_Closed):
                raise ConnectionError("the response's body was cut short") from None
    return b"".join(chunks)
