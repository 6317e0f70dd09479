"""The viewer's addresses. Only pages of its own origin get an answer."""

import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from packline.core.errors import PacklineError, UsageError
from packline.core.os_errors import translate_os_errors
from packline.dataset.contents.fingerprint import read_fingerprint
from packline.report.html import load_templates
from packline.view.catalog import to_text
from packline.view.filtering import Filter, count_classes
from packline.view.findings import FINDINGS
from packline.view.viewer import Outdated, Viewer, Viewers

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; "
    "script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_MOST_CLASSES = 25_000

Handler = Callable[[Viewer, Request, bytes], Response]


class MarkRequest(BaseModel):
    records: Annotated[list[int], Field(max_length=100_000)]
    marked: bool


def _render(template: str, **values: Any) -> str:
    return to_text(load_templates("packline.view").get_template(template).render(**values))


def _as_json(value: Any) -> Response:
    return Response(json.dumps(value), media_type="application/json")


def _show_page(viewer: Viewer, request: Request, body: bytes) -> Response:
    snapshot, chosen = viewer.snapshot, request.query_params.get("class")
    names = [name for store in snapshot.found.indexed() for _, name in store.entry.classes]
    page = _render(
        "page.html",
        name=viewer.output.rpartition("/")[2],
        snapshot=snapshot,
        fingerprint=read_fingerprint(snapshot.found),
        classes=sorted({*names[:_MOST_CLASSES], *filter(None, [chosen])}, key=str.casefold),
        findings=FINDINGS,
    )
    return Response(page, media_type="text/html")


def _show_script(viewer: Viewer, request: Request, body: bytes) -> Response:
    return Response(_render("viewer.js"), media_type="text/javascript")


def _list_records(viewer: Viewer, request: Request, body: bytes) -> Response:
    screen = viewer.list_screen(Filter.parse(request.query_params))
    return _as_json(
        {"html": _render("tiles.html", tiles=screen.pop("tiles"), version=viewer.snapshot.version), **screen}
    )


def _list_classes(viewer: Viewer, request: Request, body: bytes) -> Response:
    viewer.snapshot.prepare()
    counts, is_final = count_classes(viewer.snapshot)
    return _as_json({"counts": counts.most_common(_MOST_CLASSES), "is_final": is_final})


def _show_picture(viewer: Viewer, request: Request, body: bytes) -> Response:
    picture = viewer.draw_tile(request.path_params["number"])
    return Response(picture, media_type="image/jpeg") if picture else Response(status_code=404)


def _show_record(viewer: Viewer, request: Request, body: bytes) -> Response:
    record = viewer.describe_record(request.path_params["number"])
    return _as_json(
        {
            "html": _render("record.html", record=record),
            "name": record["name"],
            "is_marked": record["is_marked"],
        }
    )


def _change_marks(viewer: Viewer, request: Request, body: bytes) -> Response:
    try:
        change = MarkRequest.model_validate_json(body)
    except ValidationError:
        raise UsageError("A change of marks has a list of `records`, and `marked`.") from None
    viewer.mark(change.records, change.marked)
    return _as_json({})


def _show_marks(viewer: Viewer, request: Request, body: bytes) -> Response:
    return _as_json(viewer.describe_marks())


def _is_from_another_site(request: Request) -> bool:
    """The owner's browser also runs other sites' pages, and they can send requests here."""
    is_link = request.method == "GET" and request.url.path == "/"
    is_own = request.headers.get("origin") in (None, f"http://{request.headers.get('host')}")
    return not is_own or (
        not is_link and request.headers.get("sec-fetch-site") not in (None, "none", "same-origin")
    )


def make_app(viewers: Viewers) -> Starlette:
    def answer(handler: Handler, request: Request, body: bytes) -> Response:
        if _is_from_another_site(request):
            return Response("This server answers its own page only.", 403, media_type="text/plain")
        try:
            with translate_os_errors():
                return handler(viewers.get(request.path_params.get("version")), request, body)
        except Outdated:
            return Response("The output was packed again.", 409, media_type="text/plain")
        except PacklineError as error:
            return Response(
                to_text(str(error)), 400 if isinstance(error, UsageError) else 500, media_type="text/plain"
            )

    def wrap(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            response = await run_in_threadpool(answer, handler, request, await request.body())
            response.headers.update(_HEADERS)
            return response

        return endpoint

    routes = [
        Route("/", wrap(_show_page)),
        Route("/viewer.js", wrap(_show_script)),
        Route("/{version}/records", wrap(_list_records)),
        Route("/{version}/records/{number:int}", wrap(_show_record)),
        Route("/{version}/pictures/{number:int}", wrap(_show_picture)),
        Route("/{version}/classes", wrap(_list_classes)),
        Route("/{version}/marks", wrap(_show_marks)),
        Route("/{version}/marks", wrap(_change_marks), methods=["POST"]),
    ]
    # Any other name could be a stranger's, pointed at loopback.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    return Starlette(routes=routes, middleware=[hosts])
