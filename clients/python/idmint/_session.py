"""All that a client has in one process: its stocks, connections and two threads. A forked child starts a new one."""

import os
from functools import partial
from queue import SimpleQueue
from threading import Thread
from time import monotonic, sleep

from . import _requests
from ._errors import SERVER_FAULTS, MintError
from ._guard import BusyError, Guard
from ._servers import Request, Servers
from ._stock import Plan, Stock

# The most that a server takes in one request.
MOST_IDS = 100_000
MOST_WATCHED = 1000

POLL_SECONDS = 1
# A silent server must not use up the 5 s in which a change has to arrive.
POLL_PATIENCE_SECONDS = 2
REFILL_PAUSE_SECONDS = 1


class Session:
    def __init__(self, servers: Servers, timeout: float, forks: int) -> None:
        self.pid = os.getpid()
        self.forks = forks
        self.stocks: dict[str, Stock] = {}

        self._servers = servers
        self._timeout = timeout
        # Lambda's SnapStart starts many processes from one copy of memory, and each would hand out what was held.
        self._may_hold = os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") != "snap-start"
        self._refills: SimpleQueue[Stock | None] = SimpleQueue()
        self._unstarted = [self._poll_forever, self._refill_forever]
        self._starting = Guard()
        self._children: dict[tuple[int, int], Session] = {}

    def for_child(self, forks: int) -> "Session":
        """Takes none of this session's locks, which a thread of the parent may have held at the fork."""
        child = Session(self._servers.for_child(), self._timeout, forks)
        # If several of the child's threads get here together, they all get the same session.
        return self._children.setdefault((child.pid, forks), child)

    def close(self) -> None:
        """Takes no lock, since the garbage collector may call it in a thread that holds one."""
        self._servers.close()
        self.stocks = {}
        self._refills.put(None)

    def take(self, key: str, count: int, query: str) -> list[str]:
        self._servers.require_open()
        deadline = monotonic() + self._timeout

        # A key that takes a scope or parameters is never held, and the server refuses them for one that does not.
        if self._may_hold and not query:
            stock = self.stocks.get(key) or self._look_up(key, deadline)
            if ids := self._take_held(stock, count, deadline):
                return ids

        ids = []
        while len(ids) < count:
            request = _requests.ids(key, min(count - len(ids), MOST_IDS), query)
            batch = self._servers.call(request, deadline)
            ids += batch
        return ids

    def _look_up(self, key: str, deadline: float) -> Stock:
        watch = _requests.watch([key])

        def read(lines: list[str]) -> Plan | None:
            [news] = watch.read(lines)
            if isinstance(news, MintError):
                raise news
            return news

        stock = Stock(key)
        stock.follow(self._servers.call(Request(watch.path, read, watch.body), deadline))

        self._starting.run(self._start_threads)
        stock = self.stocks.setdefault(key, stock)
        if self._servers.is_closed:
            self.close()
        return stock

    def _start_threads(self) -> None:
        while self._unstarted:
            Thread(target=self._unstarted[-1], name="idmint", daemon=True).start()
            self._unstarted.pop()

    def _take_held(self, stock: Stock, count: int, deadline: float) -> list[str] | None:
        """Gives None if the key is not one to hold."""
        if not stock.is_held:
            return None

        ids = None if stock.is_claimed else stock.take(count)
        if not ids:
            try:
                fetch = partial(self._fetch_and_take, stock, count, deadline)
                ids = stock.fetching.run(fetch, max(0, deadline - monotonic()))
            except BusyError:
                raise self._servers.timed_out() from None

        if monotonic() >= stock.refill_at and stock.is_low():
            stock.refill_at = monotonic() + REFILL_PAUSE_SECONDS
            self._refills.put(stock)
        return ids

    def _fetch_and_take(self, stock: Stock, count: int, deadline: float) -> list[str] | None:
        try:
            while not (ids := stock.take(count)) and stock.is_held:
                order = stock.order(count)
                grant = self._servers.call(_requests.ranges(stock.key, order), deadline)
                stock.is_claimed = True
                stock.add(order, grant)
            return ids
        finally:
            stock.is_claimed = False

    def _refill_forever(self) -> None:
        while stock := self._refills.get():
            try:
                pause = stock.fetching.run(partial(self._refill, stock), 0)
            except BusyError:
                # A caller is fetching already.
                pause = 0
            stock.refill_at = monotonic() + pause

    def _refill(self, stock: Stock) -> float:
        """Gives the seconds to wait before the next refill. A failure is for the caller who runs out to report."""
        if not stock.is_low():
            return 0

        order = stock.order(0)
        try:
            grant = self._servers.ask_each(_requests.ranges(stock.key, order), monotonic() + self._timeout)
        except MintError as error:
            return max(error.retry_after, REFILL_PAUSE_SECONDS)
        stock.add(order, grant)
        return 0 if grant.ranges else REFILL_PAUSE_SECONDS

    def _poll_forever(self) -> None:
        while not self._servers.is_closed:
            sleep(POLL_SECONDS)
            stocks = list(self.stocks.copy().values())
            for start in range(0, len(stocks), MOST_WATCHED):
                self._poll(stocks[start : start + MOST_WATCHED])

    def _poll(self, stocks: list[Stock]) -> None:
        deadline = monotonic() + POLL_PATIENCE_SECONDS * len(self._servers)
        try:
            all_news = self._servers.ask_each(_requests.watch([stock.key for stock in stocks]), deadline)
        except MintError as error:
            # With no server to ask, a client mints on. One whose token is refused would never hear of a change again.
            if error.code not in ("UNAUTHORIZED", "FORBIDDEN"):
                return
            all_news = [error] * len(stocks)

        for stock, news in zip(stocks, all_news, strict=True):
            if not isinstance(news, MintError):
                stock.follow(news)
            elif news.code not in SERVER_FAULTS:
                # Calls now go to a server, which gives them the error.
                stock.follow(None)
