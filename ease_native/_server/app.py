"""The endpoints."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

import ease_native
from ease_native._server import access, schema
from ease_native._server.answers import ServedModel
from ease_native._server.following import REFUSAL_MARK, Follower
from ease_native._server.metrics import Metrics
from ease_native._server.routing import Endpoint, QueryMiddleware

REFUSALS = {
    401: "The token is missing or wrong.",
    403: "The server has no token, and was not addressed as localhost.",
    404: "The model does not know the user or item that was asked about.",
    413: f"The body is over {schema.MAX_BODY_BYTES:,} bytes.",
    422: "The body is not a valid query.",
}


def create_app(
    models: Follower[ServedModel], token: str | None = None, folder: Path | None = None
) -> FastAPI:
    """The application of one worker. Where there are several, they share `folder`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with models.following():
            yield

    app = FastAPI(
        title="ease-native",
        summary="Recommendations from an EASE model.",
        version=ease_native.__version__,
        lifespan=lifespan,
        redoc_url=None,
    )
    counts = Metrics(folder)

    async def check_access(request: Request) -> None:
        access.check_request(request, token)

    security = [Depends(check_access)]
    if token:  # this one only tells the OpenAPI page
        security.append(Depends(HTTPBearer(auto_error=False)))
    refusals: dict[int | str, dict[str, Any]] = {
        status: {"model": schema.Refusal, "description": text} for status, text in REFUSALS.items()
    }

    # These run on the event loop, since handing a query to a thread takes longer than ranking it.
    async def recommend(query: schema.RecommendQuery) -> schema.RankedItems:
        """The best items for a user of the training data, or for any history."""
        return models.current.recommend(query)

    async def similar(query: schema.SimilarQuery) -> schema.RankedItems:
        """The items to which one item gives the most weight."""
        return models.current.similar(query)

    async def explain(query: schema.ExplainQuery) -> schema.Explanation:
        """Each history item's share of an item's score."""
        return models.current.explain(query)

    async def audience(query: schema.AudienceQuery) -> schema.RankedUsers:
        """The training users to offer an item to."""
        # This one reads every history, which the other queries should not wait for.
        return await run_in_threadpool(models.current.audience, query)

    endpoints: dict[str, Endpoint] = {
        "/recommend": recommend,
        "/similar": similar,
        "/explain": explain,
        "/audience": audience,
    }
    for path, endpoint in endpoints.items():
        app.post(path, dependencies=security, responses=refusals)(endpoint)
    app.add_middleware(QueryMiddleware, endpoints, token, counts)

    def is_refused() -> bool:
        return models.refused or (folder is not None and (folder / REFUSAL_MARK).exists())

    @app.get("/health")
    async def health() -> schema.Health:
        """The state of the model. The status is 200 while any model serves, and needs no token."""
        return {
            "updated": models.current.updated,
            "swaps": models.swaps,
            "replacement_refused": is_refused(),
        }

    @app.get(
        "/metrics",
        response_class=PlainTextResponse,
        dependencies=security,
        responses={status: {"description": REFUSALS[status]} for status in (401, 403)},
    )
    def metrics() -> Response:
        """Counts and times of the requests to all workers, for Prometheus."""
        page = counts.page(models.current, is_refused())
        return Response(page, media_type=CONTENT_TYPE_LATEST)

    return app
