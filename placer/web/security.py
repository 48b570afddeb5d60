"""ASGI middleware that admits only requests from the page that ``placer serve`` opened."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_ADDRESS = "127.0.0.1"
_LOOPBACK_HOSTNAMES = (LOOPBACK_ADDRESS, "localhost")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
        "img-src data: blob:; connect-src 'self'; frame-src 'self'; frame-ancestors 'self'; "
        "form-action 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # The URL contains the token.
    "X-Content-Type-Options": "nosniff",
}


class AccessControlMiddleware:
    """Requires a loopback Host, a matching Origin if any, and ``token`` as the first path segment.

    The token is not a cookie, because browsers send cookies to every port of a host. Host may name
    any port, so that an SSH tunnel works.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        reason = None if scope["type"] == "lifespan" else self._get_rejection_reason(scope)
        app = PlainTextResponse(reason, 403) if reason else self._app
        await app(scope, receive, send_with_headers)

    def _get_rejection_reason(self, scope: Scope) -> str | None:
        """Return why the request in ``scope`` is forbidden, or None if it is allowed."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if host.partition(":")[0] not in _LOOPBACK_HOSTNAMES:
            return f"The Host header must be {' or '.join(_LOOPBACK_HOSTNAMES)}."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The Origin header names another site."
        token = scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if not secrets.compare_digest(token, self._token):
            return (
                "This URL lacks the access token, which changes at each start. "
                "Open the URL that 'placer serve' printed."
            )
        return None
