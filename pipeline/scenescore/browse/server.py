"""The server, which answers only this machine, and only those who know its token."""

import os
import re
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scenescore.browse.app import make_app
from scenescore.browse.runs import BrowsedRuns
from scenescore.errors import InputError
from scenescore.execution.engine import open_engine
from scenescore.io.session import current_session

HOST = "127.0.0.1"
_LOCAL = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # a tunnel may end at another port
_HEADERS = {
    # Leaflet ends the loading of a picture by giving it a data URL.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@dataclass(frozen=True)
class Site:
    address: str
    server: uvicorn.Server
    listener: socket.socket

    def serve(self) -> None:
        """Answer requests until Ctrl-C, or until `server.should_exit` is set."""
        self.server.run([self.listener])


@contextmanager
def open_site(folders: Sequence[str | os.PathLike], port: int = 0) -> Iterator[Site]:
    """Open the runs and listen on a port. With 0 the system chooses a free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = f"port {port} can't be used: {os.strerror(error.errno or 0)}"
        raise InputError("--port", cause, "give another, or leave it out to get a free one") from None
    with listener, open_engine() as engine:
        session, token = current_session(), secrets.token_urlsafe(18)
        assert session is not None
        app = _guarded(make_app(BrowsedRuns(folders, engine, session.token)), token)
        config = uvicorn.Config(app, log_config=None, access_log=False, ws="none", lifespan="off")
        config.timeout_graceful_shutdown = 2
        yield Site(f"http://{HOST}:{listener.getsockname()[1]}/{token}/", uvicorn.Server(config), listener)


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """The token starts every path. A cookie would also be sent to other users' ports on this machine."""
    mounted = Router([Mount(f"/{token}", app)])

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers, given = Headers(scope=scope), scope["path"].removeprefix("/").partition("/")[0]
        host = headers.get("host", "")
        is_local = _LOCAL.fullmatch(host) and headers.get("origin") in (None, f"http://{host}")
        refusal = PlainTextResponse("Open the whole address that `scenescore browse` printed.", 403)
        is_allowed = is_local and secrets.compare_digest(given.encode(), token.encode())
        await (mounted if is_allowed else refusal)(scope, receive, send_with_headers)

    return guard
