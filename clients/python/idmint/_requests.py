"""The three requests of the plain-text protocol, and how to read their replies."""

from urllib.parse import quote

from ._errors import MintError
from ._servers import Request
from ._stock import Grant, Order, Plan

HIGHEST_ID = 2**63 - 1

# What a server says of a key: how to hold it, None if only a server can make its IDs, or why it has none.
News = Plan | MintError | None


def watch(keys: list[str]) -> Request[list[News]]:
    def read(lines: list[str]) -> list[News]:
        return [_read_news(key, line) for key, line in zip(keys, lines, strict=True)]

    return Request("/v1/watch", read, body="\n".join(keys) + "\n")


def _read_news(key: str, line: str) -> News:
    match line.split(" "):
        case [name, "ranges", term, step, runway_seconds, last, *_] if name == key and int(step) > 0:
            return Plan(term, int(step), max(0, float(runway_seconds)), int(last))
        case [name, "ids", *_] if name == key:
            return None
        case [name, "error", code, *words] if name == key:
            return MintError(code, " ".join(words))
    raise ValueError(f'its reply says nothing of the key "{key}"')


def ranges(key: str, order: Order) -> Request[Grant]:
    def read(lines: list[str]) -> Grant:
        term, highest, found = "", order.after, []
        for line in lines:
            match line.split(" "):
                case ["term", text, *_]:
                    term = text
                case ["range", first, last, *_]:
                    if not highest < int(first) <= int(last) <= HIGHEST_ID:
                        raise ValueError(f"its range {first}-{last} does not rise above {highest}")
                    highest = int(last)
                    found.append(range(int(first), highest + 1))

        if not term or (order.need and not found):
            raise ValueError("its reply lacks a term or a range")
        if sum(ids.stop - ids.start for ids in found) > order.size:
            raise ValueError(f"its ranges hold more than the {order.size} IDs asked for")
        return Grant(term, found)

    after = f"&after={order.after}" if order.after >= 0 else ""
    path = f"/v1/ranges/{quote(key, safe='')}?count={order.size}&need={max(1, order.need)}{after}"
    return Request(path, read, has_nonce=True, is_ahead=order.need == 0)


def ids(key: str, count: int, query: str) -> Request[list[str]]:
    def read(lines: list[str]) -> list[str]:
        if len(lines) != count or "" in lines:
            raise ValueError(f"its reply does not hold the {count} IDs asked for")
        return lines

    return Request(f"/v1/ids/{quote(key, safe='')}?count={count}{query}", read)
