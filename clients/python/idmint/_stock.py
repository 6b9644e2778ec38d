"""What a client holds of one key, and how much more it should fetch. Nothing here does I/O.

An exception such as KeyboardInterrupt can strike between any two steps. So an ID always leaves one place before it
enters the next, and the worst outcome is a gap.
"""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from time import monotonic
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from ._errors import MintError
from ._guard import Guard

P = ParamSpec("P")
T = TypeVar("T")

# The most that a server gives in one reply.
MOST_FETCHED = 1_000_000_000
MOST_READY = 1000


class Plan(NamedTuple):
    """What a server says of a key that may be held."""

    term: str
    step: int
    runway_seconds: float
    last: int


class Grant(NamedTuple):
    term: str
    ranges: list[range]


class Order(NamedTuple):
    """A request for ranges. `need` is how many of them a caller is waiting for."""

    size: int
    need: int
    after: int
    drops: int


def _guarded(method: Callable[Concatenate["Stock", P], T]) -> Callable[Concatenate["Stock", P], T]:
    def run(stock: "Stock", /, *args: P.args, **options: P.kwargs) -> T:
        return stock._guard.run(lambda: method(stock, *args, **options))

    return run


class Stock:
    def __init__(self, key: str) -> None:
        self.key = key
        # The next few IDs. Callers pop them with no lock, as a deque's `popleft` is atomic, with or without the GIL.
        self.ready: deque[str] = deque()
        # Held across a request for ranges, so that each starts above the last.
        self.fetching = Guard()
        # Set while a caller gathers IDs over several requests. Others then queue, or they could starve it.
        self.is_claimed = False
        # False for a key whose IDs only a server can make.
        self.is_held = False
        # No refill is queued before this time.
        self.refill_at = 0.0

        self._guard = Guard()
        # Each range comes with a running total of IDs up to its end, so no separate count can fall out of step.
        self._ranges: deque[tuple[range, int]] = deque()
        self._plan = Plan("", 1, 0, 0)
        self._drops = 0
        self._highest = -1
        # The IDs handed out lately. It fades over one runway, so under a steady load it is a runway's worth.
        self._recent = 0.0
        self._recent_at = monotonic()
        # The size of the last grant, if the server cut it short for `maxStep`, a limit or the key's end.
        self._cut_to = math.inf

    @_guarded
    def take(self, count: int) -> list[str] | None:
        """All of `count`, or nothing."""
        ids: list[str] = []
        if len(self.ready) + self._in_ranges() < count:
            return None
        with suppress(IndexError):
            while len(ids) < count:
                ids.append(self.ready.popleft())
        # Another thread may have popped some meanwhile.
        if len(ids) + self._in_ranges() < count:
            return None

        ids.extend(map(str, chain(*self._cut(count - len(ids)))))
        if count == 1 and not self.ready:
            # Only a small share is made ready, since a refill can start only when that has run out.
            self.ready.extend(map(str, chain(*self._cut(min(self._in_ranges() // 8, MOST_READY)))))
        return ids

    @_guarded
    def is_low(self) -> bool:
        return self.is_held and self._in_ranges() < min(self._runway(), self._cut_to / 2 - 1)

    @_guarded
    def order(self, wanted: int) -> Order:
        """Asks for what a call for `wanted` lacks, and enough to hold two runways. Whole steps fit the stripes."""
        step, held = self._plan.step, len(self.ready) + self._in_ranges()
        need = max(1, wanted - held) if wanted else 0
        # Nothing can be handed back, so to gather the rest of the key for a call that must fail would lose it.
        if need > step and self._plan.last - need < self._highest:
            raise MintError("EXHAUSTED", f'Key "{self.key}" has too few IDs left for {wanted}. Ask for fewer.')

        steps = max(1, math.ceil(need / step), (wanted + 2 * self._runway() - held) // step)
        return Order(min(steps * step, MOST_FETCHED), need, self._highest, self._drops)

    @_guarded
    def add(self, order: Order, grant: Grant) -> None:
        if grant.ranges:
            self._highest = grant.ranges[-1][-1]
            size = sum(map(len, grant.ranges))
            self._cut_to = size if size < order.size else math.inf

        if grant.term != self._plan.term:
            # A poll brought news while this reply was on its way, so the reply may be the older of the two.
            if order.drops != self._drops:
                return
            self._drop()
            self._plan = self._plan._replace(term=grant.term)

        for ids in grant.ranges:
            total = self._ranges[-1][1] if self._ranges else 0
            self._ranges.append((ids, total + len(ids)))

    @_guarded
    def follow(self, plan: Plan | None) -> None:
        """Takes in a poll's news. With no plan, the key is not to be held."""
        if not plan or plan.term != self._plan.term:
            self._drop()
        self._plan = plan or self._plan._replace(term="")
        self.is_held = plan is not None

    def _drop(self) -> None:
        self._drops += 1
        self._ranges.clear()
        self.ready.clear()

    def _in_ranges(self) -> int:
        if not self._ranges:
            return 0
        first, total_at_first = self._ranges[0]
        return len(first) + self._ranges[-1][1] - total_at_first

    def _cut(self, count: int) -> list[range]:
        """Removes the lowest `count` IDs from the ranges."""
        now, runway_seconds = monotonic(), self._plan.runway_seconds
        fading = math.exp((self._recent_at - now) / runway_seconds) if runway_seconds else 0
        self._recent, self._recent_at = self._recent * fading + count, now

        parts = []
        while count > 0:
            ids, total = self._ranges[0]
            if count < len(ids):
                self._ranges[0] = (ids[count:], total)
            else:
                self._ranges.popleft()
            parts.append(ids[:count])
            count -= len(ids)
        return parts

    def _runway(self) -> int:
        """How many IDs to have in hand. One ID says nothing about a rate, so it does not count."""
        lately = self._recent - 1 if self._plan.runway_seconds else 0
        return int(max(self._plan.step / 2, lately))
