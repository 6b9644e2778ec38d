"""Runs the Python client for the suite. drivers.ts describes the commands."""

import sys
from concurrent.futures import ThreadPoolExecutor

from idmint import Client, MintError

urls, token, timeout_ms = sys.argv[1:]
client = Client(urls.split(","), token, timeout=int(timeout_ms) / 1000)
# Threads take turns as often as they can.
sys.setswitchinterval(1e-6)


def options_of(words):
    params = dict(word.split("=", 1) for word in words)
    return params.pop("scope", None), params or None


def mix(key, rounds):
    ids = []
    for turn in range(1, rounds + 1):
        ids += client.take(key, 20) if turn % 50 == 0 else [client.next(key)]
    return " ".join(ids)


def run(words):
    match words:
        case ["next", key, *options]:
            return [client.next(key, *options_of(options))]
        case ["take", key, count, *options]:
            return client.take(key, int(count), *options_of(options))
        case ["threads", key, count, rounds]:
            with ThreadPoolExecutor(int(count)) as pool:
                return list(pool.map(lambda _: mix(key, int(rounds)), range(int(count))))
        case ["close"]:
            client.close()
            return []


for line in sys.stdin:
    try:
        reply = ["ok", *run(line.removesuffix("\n").split("\t"))]
    except MintError as error:
        reply = ["error", error.code, error.message]
    print("\t".join(reply), flush=True)
