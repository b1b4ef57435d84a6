"""The way of one query through the server: its sender, its body, its answer and its metrics."""

import reprlib
from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter
from typing import Any, get_type_hints

from fastapi import HTTPException, Request, Response
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ease_native import UnknownIdError
from ease_native._server import access
from ease_native._server.metrics import Metrics
from ease_native._server.schema import MAX_BODY_BYTES

SHOWN_ERRORS = 4

Endpoint = Callable[[Any], Awaitable[Mapping[str, Any]]]


class QueryMiddleware:
    """Calls the endpoints that take one `query`, whose routes FastAPI then only describes.

    FastAPI's own way to an endpoint takes longer than a ranking does, and it would read the body
    before it checks the token.
    """

    def __init__(
        self, app: ASGIApp, endpoints: Mapping[str, Endpoint], token: str | None, metrics: Metrics
    ) -> None:
        self._app, self._token, self._metrics = app, token, metrics
        self._routes = {
            path: (get_type_hints(endpoint)["query"].model_validate_json, endpoint)
            for path, endpoint in endpoints.items()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] not in self._routes:
            return await self._app(scope, receive, send)
        start, status, headers = perf_counter(), 500, None
        try:
            answer, status = await self._answer(Request(scope, receive)), 200
        except HTTPException as refusal:
            answer, status = {"detail": refusal.detail}, refusal.status_code
            headers = refusal.headers
        finally:
            self._metrics.seconds(scope["path"], status).observe(perf_counter() - start)
        body = to_json(answer, inf_nan_mode="null")
        await Response(body, status, headers, "application/json")(scope, receive, send)

    async def _answer(self, request: Request) -> Mapping[str, Any]:
        access.check_request(request, self._token)
        parse, endpoint = self._routes[request.scope["path"]]
        try:
            answer = await endpoint(parse(await _body(request)))
        except (TypeError, ValueError) as error:
            raise _refusal(error) from error
        if answer.get("fallback"):
            self._metrics.fallbacks.inc()
        for field, ids in answer["unknown"].items():
            self._metrics.unknown_ids.labels(field).inc(len(ids))
        return answer


async def _body(request: Request) -> bytearray:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                limit = f"{MAX_BODY_BYTES:,} bytes"
                raise HTTPException(413, f"the body is over the limit of {limit}; send fewer ids")
    except ClientDisconnect as error:
        raise HTTPException(400, "the connection was closed before the body's end") from error
    return body


def _refusal(error: TypeError | ValueError) -> HTTPException:
    if not isinstance(error, ValidationError):
        return HTTPException(404 if isinstance(error, UnknownIdError) else 422, str(error))
    causes = []
    for cause in error.errors(include_url=False)[:SHOWN_ERRORS]:
        # Pydantic also names each form that it tried for a history, such as "list[union[int,str]]".
        parts = [part for part in map(str, cause["loc"]) if not part.startswith(("list[", "dict["))]
        place = ".".join(parts) or "the body"
        has_value = cause["type"] not in ("json_invalid", "missing", "extra_forbidden")
        value = f", not {reprlib.repr(cause['input'])}" if has_value else ""
        causes.append(f"{place}: {cause['msg']}{value}")
    return HTTPException(422, "; ".join(causes))
