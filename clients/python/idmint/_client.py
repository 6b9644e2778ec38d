import os
import re
from collections.abc import Mapping, Sequence
from os import getpid
from typing import NoReturn, TypeGuard
from urllib.parse import quote

from ._errors import MintError
from ._servers import Servers
from ._session import Session

MOST_TAKEN = 1_000_000
LONGEST_TIMEOUT_SECONDS = 3600
# The server knows the whole rule. This much keeps a name whole in a line of text and in a path.
KEY_NAME = re.compile(r"(?!\.)[^\s\x00-\x1f\ud800-\udfff]{1,128}")

# A child shows itself in two ways, and each alone can miss. Servers such as uWSGI fork without running Python's hooks,
# and a descendant may get the process ID of an ancestor.
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_count_fork)


class Client:
    """Gets IDs from idmint servers. Make one and share it: it is safe across threads and forks.

    `urls` are the servers' base URLs, in the order to try them. `timeout` is how many seconds a call keeps trying.
    Nothing is sent until the first call.
    """

    def __init__(self, urls: str | Sequence[str], token: str | None = None, *, timeout: float = 5) -> None:
        urls = [urls] if isinstance(urls, str) else urls
        if not isinstance(urls, Sequence) or not all(isinstance(url, str) for url in urls):
            raise MintError("INVALID_CONFIG", 'urls must be a list of text, such as ["http://localhost:7070"].')
        # A token read from a file often ends in a line break.
        if token is not None and not (isinstance(token, str) and re.fullmatch(r"[ -~]*", token.strip())):
            raise MintError("INVALID_CONFIG", "token must be one line of ASCII text. Copy it from the servers' config.")
        if not isinstance(timeout, int | float) or not 0 < timeout <= LONGEST_TIMEOUT_SECONDS:
            raise MintError("INVALID_CONFIG", f"timeout must be seconds: above 0, up to {LONGEST_TIMEOUT_SECONDS}.")

        self._session = Session(Servers(urls, (token or "").strip()), timeout, _forks)

    def next(self, key: str, scope: str | int | None = None, params: Mapping[str, str | int] | None = None) -> str:
        """The key's next ID. A scoped key needs `scope`, and a template its `params`."""
        session = self._session
        if scope is None and params is None and session.forks == _forks and session.pid == getpid():
            try:
                return session.stocks[key].ready.popleft()
            except (LookupError, TypeError):
                pass
        return self.take(key, 1, scope, params)[0]

    def take(
        self, key: str, count: int, scope: str | int | None = None, params: Mapping[str, str | int] | None = None
    ) -> list[str]:
        """The key's next `count` IDs, from 1 to 1,000,000."""
        if not isinstance(key, str) or not KEY_NAME.fullmatch(key):
            raise _invalid("key", key, "a key's name: 1 to 128 letters, digits and _ . : -")
        if not _is_integer(count) or not 1 <= count <= MOST_TAKEN:
            raise _invalid("count", count, f"a whole number from 1 to {MOST_TAKEN}")
        return self._own_session().take(key, count, _query_of(scope, params))

    def close(self) -> None:
        """Ends the threads and connections. What the client holds becomes a gap, and later calls fail with CLOSED."""
        self._own_session().close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        # There is no session if the settings were refused.
        if hasattr(self, "_session"):
            self._session.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Client cannot be pickled or copied, as both would give the same IDs. Make a new one there.")

    def _own_session(self) -> Session:
        session = self._session
        if session.forks != _forks or session.pid != getpid():
            session = self._session = session.for_child(_forks)
        return session


def _query_of(scope: object, params: object) -> str:
    query = "" if scope is None else f"&scope={_escape('scope', _text_of('scope', scope))}"
    if params is None:
        return query

    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise _invalid("params", params, "a dict whose keys are text")
    for name, value in params.items():
        text = _text_of(f"params[{name!r}]", value, ". Give a date as its isoformat()")
        query += f"&param.{_escape('params', name)}={_escape('params', text)}"
    return query


def _text_of(argument: str, value: object, advice: str = "") -> str:
    if isinstance(value, str):
        return value
    if _is_integer(value):
        return str(int(value))
    raise _invalid(argument, value, f"text or a whole number{advice}")


def _escape(argument: str, text: str) -> str:
    try:
        return quote(text, safe="")
    except UnicodeEncodeError:
        raise _invalid(argument, text, "valid Unicode") from None


def _is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and not isinstance(value, bool)


def _invalid(argument: str, value: object, expected: str) -> MintError:
    return MintError("INVALID_ARGUMENT", f"{argument} is {value!r:.140}, but must be {expected}.")
