"""The addresses that the page asks for. No request names a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from xstatic.pkg import leaflet

from scenescore.browse.object_view import ObjectView
from scenescore.browse.open_run import OpenRun
from scenescore.browse.pixel_view import PixelView
from scenescore.browse.query import PAGE, Filters, Query
from scenescore.browse.runs import BrowsedRuns
from scenescore.errors import InputError, ScenescoreError
from scenescore.execution.memory import return_free_memory
from scenescore.io.session import join_session
from scenescore.palette import OUTCOME_COLOURS
from scenescore.redaction import redact

_THREADS = 3  # for pictures, and as many for the rest, so that slow imagery holds up nothing else


def make_app(runs: BrowsedRuns) -> Starlette:
    limits = {is_picture: anyio.CapacityLimiter(_THREADS) for is_picture in (True, False)}

    def route(path: str, answer: Callable[[OpenRun, Query, Filters], Any], method: str = "GET") -> Route:
        def work(asked: dict[str, str]) -> Any:
            query, filters = (
                msgspec.convert(asked, Query, strict=False),
                msgspec.convert(asked, Filters, strict=False),
            )
            with join_session(runs.session):
                result = answer(runs.open(query.run), query, filters)
            return_free_memory()  # or each thread would keep as much as its largest answer took
            return result

        async def endpoint(request: Request) -> Response:
            limit = limits[answer is _picture]
            try:
                result = await anyio.to_thread.run_sync(work, dict(request.query_params), limiter=limit)
            except msgspec.ValidationError as error:
                return PlainTextResponse(redact(f"The address is wrong: {error}"), 400)
            except ScenescoreError as error:
                return PlainTextResponse(redact(str(error)), 400)
            if isinstance(result, Response):
                return result
            return Response(msgspec.json.encode(result), media_type="application/json")

        return Route(path, endpoint, methods=[method])

    def describe(run: OpenRun, query: Query, filters: Filters) -> dict[str, Any]:
        shared = {"runs": runs.names, "run": runs.position(query.run), "has_changes": runs.has_changes}
        return run.describe() | shared | {"colours": OUTCOME_COLOURS, "page": PAGE}

    routes = [
        route("/run", describe),
        route("/extent", OpenRun.extent),
        route("/drawing", OpenRun.drawing),
        route("/listing", lambda run, query, filters: run.view(query, filters).listing(query, filters)),
        route("/item", lambda run, query, filters: run.view(query, filters).details(_item(query), filters)),
        route("/picture", _picture),
        route("/search", _search, "POST"),
        route("/mark", _mark, "POST"),
        route("/marks.geojson", _exported_marks),
        Mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR)),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes)


def _picture(run: OpenRun, query: Query, filters: Filters) -> Response:
    picture, is_finished = run.backdrop.result().picture(query, filters)
    if not is_finished:
        return Response(picture, 202, {"Cache-Control": "no-store"}, "image/webp")
    return Response(picture, 200, {"Cache-Control": "private, max-age=600"}, "image/webp")


def _search(run: OpenRun, query: Query, filters: Filters) -> None:
    if isinstance(view := run.view(query, filters), PixelView):
        view.search(filters).step()


def _mark(run: OpenRun, query: Query, filters: Filters) -> None:
    run.view(query, filters)
    _objects(run).mark(_item(query), filters, query.verdict, query.sort == "random")


def _exported_marks(run: OpenRun, query: Query, filters: Filters) -> dict[str, Any]:
    return _objects(run).exported_marks(Filters(threshold=filters.threshold))


def _item(query: Query) -> str:
    if query.item is None:
        raise msgspec.ValidationError("it names no `item`")
    return query.item


def _objects(run: OpenRun) -> ObjectView:
    if run.objects is None:
        raise InputError(run.run.folder, "it has no objects to mark", "run it with `views: [pixel, object]`")
    return run.objects
