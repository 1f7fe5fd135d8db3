"""What every request must pass before it costs anything."""

import asyncio
import hmac
import ipaddress
import re

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD, MAX_BODY = 2**16, 4 * 2**20
MAX_PENDING, MAX_PENDING_BYTES = 256, 8 * MAX_BODY
BODY_SECONDS = 10
OPEN_PATHS = ("/health", "/docs", "/openapi.json")  # they tell nothing of users or items
HOST = re.compile(rb"(?:\[(.+)\]|([^:]+))(?::\d*)?")
ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Refusal(Exception):
    def __init__(self, status: int, cause: str) -> None:
        self.response = JSONResponse({"detail": cause}, status, ADVICE.get(status))


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class BoundedHttp(HttpToolsProtocol):
    """Uvicorn's fast parser, which by itself would hold headers of any size."""

    _held = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > MAX_HEAD and not self.transport.is_closing():
            self.send_400_response(f"the headers are over the limit of {MAX_HEAD:,} bytes")

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._held = 0
        super().on_message_complete()


class Guard:
    """ASGI middleware. A `local` server answers only to loopback names, so no web page can rebind to it."""

    def __init__(self, app: ASGIApp, token: str | None, local: bool) -> None:
        self._app, self._token, self._local = app, token and token.encode(errors="surrogateescape"), local
        self._pending = self._pending_bytes = 0
        self._good_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()
        self._pending += 1
        try:
            try:
                self._admit(scope, dict(scope["headers"]))
                await self._read(receive, body)
            except Refusal as refusal:
                return await refusal.response(scope, receive, send)
            unread = [{"type": "http.request", "body": bytes(body)}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, again, send)
        finally:
            self._pending, self._pending_bytes = self._pending - 1, self._pending_bytes - len(body)

    def _admit(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        if self._local and (host := headers.get(b"host", b"")) != self._good_host:
            if not (parts := HOST.fullmatch(host)) or not is_loopback(
                (parts[1] or parts[2]).decode("latin-1")
            ):
                raise Refusal(403, "the Host header must be localhost or a loopback address")
            self._good_host = host
        if self._token and scope["path"] not in OPEN_PATHS:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if not hmac.compare_digest(given, self._token) or scheme.lower() != b"bearer":
                raise Refusal(401, "send the server's token, as the header Authorization: Bearer TOKEN")
        # A browser sends JSON to another site only if CORS allows it, which it never does here.
        media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        if scope["method"] in ("POST", "PUT") and media_type != b"application/json":
            raise Refusal(415, "send JSON, with the header Content-Type: application/json")
        _check_size(int(headers.get(b"content-length", 0)))
        if self._pending > MAX_PENDING and scope["path"] not in ("/health", "/metrics"):
            raise Refusal(503, f"overloaded: {MAX_PENDING} requests are under way; try again")

    async def _read(self, receive: Receive, body: bytearray) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += (chunk := message.get("body", b""))
                    self._pending_bytes += len(chunk)
                    _check_size(len(body))
                    if chunk and self._pending_bytes > MAX_PENDING_BYTES:
                        raise Refusal(503, "overloaded: too many large requests are under way; try again")
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            pass
        raise Refusal(408, f"the body did not arrive whole within {BODY_SECONDS} seconds")


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Refusal(413, f"the body is over the limit of {MAX_BODY:,} bytes")
