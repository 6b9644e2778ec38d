"""The servers as one: a request goes to the one that last worked, and on to the others."""

import random
import re
import secrets
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from time import monotonic, sleep
from typing import Generic, TypeVar
from urllib.parse import quote, urlsplit

from ._errors import REFUSALS, SERVER_FAULTS, MintError

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 0.5
# A firewall may forget an idle connection without telling either end.
LONGEST_IDLE_SECONDS = 30
ADVICE = "Check that the servers are running and that urls is right."


@dataclass
class Request(Generic[T]):
    path: str
    # Gets the lines of a reply. If it raises ValueError, the server has failed.
    read: Callable[[list[str]], T]
    body: str = ""
    # Whether the reply must echo a nonce, which shows that it is not a replay of an earlier one.
    has_nonce: bool = False
    # Marks a refill that nobody waits for.
    is_ahead: bool = False


class Server:
    """One base URL, and the idle connections to it."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[@?#\s]", url.strip()):
            raise ValueError
        self.url = parts.geturl().rstrip("/")
        self._host = parts.hostname.encode("idna").decode()
        self._port = parts.port or (443 if parts.scheme == "https" else 80)
        self._prefix = quote(parts.path.rstrip("/"), safe="/%:")
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._idle: deque[tuple[HTTPConnection, float]] = deque()

    def post(self, path: str, headers: dict[str, str], body: bytes, seconds: float) -> tuple[HTTPResponse, bytes]:
        """Follows no redirect: that can turn a POST into a GET, which a cache may answer with old IDs."""
        if connection := self._take_idle():
            # The server may have closed it meanwhile. Any request is safe to send again.
            with suppress(ConnectionError, ssl.SSLError):
                connection.sock.settimeout(seconds)
                return self._exchange(connection, path, headers, body)

        if self._tls:
            connection = HTTPSConnection(self._host, self._port, timeout=seconds, context=self._tls)
        else:
            connection = HTTPConnection(self._host, self._port, timeout=seconds)
        return self._exchange(connection, path, headers, body)

    def close_idle(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> HTTPConnection | None:
        with suppress(IndexError):
            while True:
                connection, since = self._idle.pop()
                if monotonic() - since < LONGEST_IDLE_SECONDS:
                    return connection
                connection.close()
        return None

    def _exchange(
        self, connection: HTTPConnection, path: str, headers: dict[str, str], body: bytes
    ) -> tuple[HTTPResponse, bytes]:
        try:
            connection.request("POST", self._prefix + path, body, headers)
            with connection.getresponse() as response:
                content = response.read()
        except BaseException:
            # Its next user would get this request's reply.
            connection.close()
            raise

        if connection.sock:
            self._idle.append((connection, monotonic()))
        return response, content


class Servers:
    def __init__(self, urls: Sequence[str], token: str) -> None:
        self._servers = []
        for url in urls:
            with suppress(ValueError):
                self._servers.append(Server(url))
        if not urls or len(self._servers) < len(urls):
            # No URL is shown, as it may hold a password.
            message = 'urls must be http or https URLs with no user or query, such as ["http://localhost:7070"].'
            raise MintError("INVALID_CONFIG", message)

        self._token = token
        self._preferred = 0
        # The first cluster that answered, which is the only one whose replies count. `setdefault` sets it atomically.
        self._first: dict[str, str] = {}
        # What the calls that are waiting now last met.
        self._obstacle: MintError | None = None
        self.is_closed = False

    def __len__(self) -> int:
        return len(self._servers)

    def for_child(self) -> "Servers":
        """The same servers and cluster, with none of the parent's connections."""
        for server in self._servers:
            server.close_idle()
        child = Servers([server.url for server in self._servers], self._token)
        child._first = self._first.copy()
        child.is_closed = self.is_closed
        return child

    def close(self) -> None:
        self.is_closed = True
        for server in self._servers:
            server.close_idle()

    def require_open(self) -> None:
        if self.is_closed:
            raise MintError("CLOSED", "This client is closed. Make a new one.")

    def call(self, request: Request[T], deadline: float) -> T:
        """Tries until the deadline, through an outage and through refusals for the token's limit."""
        pause = FIRST_PAUSE_SECONDS
        while True:
            try:
                value = self.ask_each(request, deadline)
            except MintError as error:
                if error.code not in ("STORE_UNAVAILABLE", "RATE_LIMITED"):
                    raise
                self._obstacle = error
                resume_at = monotonic() + (error.retry_after or pause * random.uniform(0.5, 1))
                if resume_at + FIRST_PAUSE_SECONDS >= deadline:
                    raise
            else:
                self._obstacle = None
                return value

            while not self.is_closed and (left := resume_at - monotonic()) > 0:
                sleep(min(left, LONGEST_PAUSE_SECONDS))
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)

    def ask_each(self, request: Request[T], deadline: float) -> T:
        """Asks each server at most once. They share the time, so that a silent one leaves some for the others."""
        failures = []
        first = self._preferred
        for asked in range(len(self)):
            self.require_open()
            seconds = (deadline - monotonic()) / (len(self) - asked)
            if seconds <= 0:
                break

            index = (first + asked) % len(self)
            try:
                value = self._ask(self._servers[index], request, seconds)
            except MintError as error:
                if error.code in REFUSALS:
                    raise
                failures.append(error)
            else:
                if index != first:
                    self._preferred = index
                return value

        if not failures:
            raise self.timed_out()
        outage = MintError("STORE_UNAVAILABLE", " ".join([*(failure.message for failure in failures), ADVICE]))
        raise next((failure for failure in failures if failure.code != "STORE_UNAVAILABLE"), outage)

    def timed_out(self) -> MintError:
        if obstacle := self._obstacle:
            return MintError(obstacle.code, obstacle.message, obstacle.retry_after)
        return MintError("STORE_UNAVAILABLE", f"The call did not get its IDs within the timeout. {ADVICE}")

    def _ask(self, server: Server, request: Request[T], seconds: float) -> T:
        headers = {"Accept": "text/plain; errors=text"}
        if request.body:
            headers["Content-Type"] = "text/plain"
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        if request.is_ahead:
            headers["idmint-ahead"] = "1"
        nonce = secrets.token_hex(16) if request.has_nonce else None
        path = f"{request.path}&nonce={nonce}" if nonce else request.path

        try:
            response, content = server.post(path, headers, request.body.encode(), seconds)
            cluster = response.getheader("idmint-cluster")
            self._require_cluster(server, cluster)
            lines = self._lines_of(response, content)
            if not cluster:
                raise ValueError("its reply has no idmint-cluster header. Upgrade it, or have the proxy pass that on")
            if nonce and f"nonce {nonce}" not in lines:
                raise ValueError("its reply does not echo the nonce, so it answers another request")
            value = request.read(lines)
        except (OSError, HTTPException, ValueError) as error:
            reason = str(error).strip().rstrip(".") or type(error).__name__
        else:
            self._first.setdefault("cluster", cluster)
            self._require_cluster(server, cluster)
            return value
        finally:
            if self.is_closed:
                server.close_idle()

        # Raised here, it has no context, whose text could hold the token.
        raise MintError("STORE_UNAVAILABLE", f"{server.url}: {self._without_token(reason)}.")

    def _lines_of(self, response: HTTPResponse, content: bytes) -> list[str]:
        """The lines of a success. Any other reply raises."""
        content_type = response.headers.get_content_type()
        if content_type.endswith("json"):
            raise ValueError(f"HTTP {response.status} in JSON. If it is idmint, upgrade it to 0.2.0 or later")

        if content_type == "text/plain" and response.status == 200 and content.endswith(b"\n"):
            return content[:-1].decode().split("\n")

        code, _, message = content.decode(errors="replace").strip().partition(" ")
        if content_type != "text/plain" or response.status < 400 or code not in REFUSALS | SERVER_FAULTS:
            raise ValueError(f"HTTP {response.status}, which is not a reply of idmint")
        # The server's CLOSED must not read as the client's.
        if code in ("STORE_UNAVAILABLE", "CLOSED"):
            raise ValueError(message if code == "STORE_UNAVAILABLE" else "it is stopping")

        header = response.getheader("retry-after", "")
        retry_after = max(1, int(header) if header.isdecimal() else 1)
        raise MintError(code, self._without_token(message), retry_after if code == "RATE_LIMITED" else 0)

    def _require_cluster(self, server: Server, cluster: str | None) -> None:
        if cluster and cluster != self._first.get("cluster", cluster):
            raise MintError(
                "STORE_MISMATCH",
                f"{server.url} uses another store than the one that first answered this client, so its IDs could "
                "repeat. Give all the servers one store, or make a new client.",
            )

    def _without_token(self, text: str) -> str:
        return text.replace(self._token, "***") if self._token else text
