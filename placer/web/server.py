"""Serve the web application on the loopback interface."""

import secrets
import socket

import uvicorn

from placer.errors import UsageError
from placer.store.reference import Reference
from placer.web.app import create_app
from placer.web.security import LOOPBACK_ADDRESS

_TOKEN_BYTES = 16
_SHUTDOWN_TIMEOUT_SECONDS = 2
"""An upload in progress is aborted this long after Ctrl-C."""


class LocalServer:
    """A server that listens from its creation, and answers at ``url`` during ``run``.

    ``port`` 0 selects a free port. ``max_upload_bytes`` and ``threads`` are as in ``create_app``.
    """

    def __init__(
        self, reference: Reference, port: int, max_upload_bytes: int, threads: int | None = None
    ) -> None:
        token = secrets.token_hex(_TOKEN_BYTES)
        config = uvicorn.Config(
            create_app(reference, token, max_upload_bytes, threads),
            ws="none",
            lifespan="on",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        self._server = uvicorn.Server(config)
        try:
            self._socket = socket.create_server((LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise UsageError(
                f"Port {port} is in use or reserved. Pass --port 0 to select a free one."
            ) from error
        # Accepted sockets inherit this. Without it, a delayed ACK adds 40 ms to each response.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{LOOPBACK_ADDRESS}:{self._socket.getsockname()[1]}/{token}/"

    def run(self) -> None:
        """Answer requests until SIGINT, SIGTERM or ``request_shutdown``; then delete uploads."""
        with self._socket:
            self._server.run([self._socket])

    def request_shutdown(self) -> None:
        """Make ``run`` return. Any thread or signal handler may call this."""
        self._server.should_exit = True
