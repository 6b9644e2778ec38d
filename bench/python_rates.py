"""Times the Python client for languages.mjs. Each work gives how many IDs it made."""

import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from idmint import Client

SECONDS = 0.2
BATCH = 1000
client = Client(sys.argv[1])


def uuids():
    for _ in range(BATCH):
        uuid.uuid4()
    return BATCH


def nexts():
    for _ in range(BATCH):
        client.next("orders")
    return BATCH


WORKS = {
    "uuid": uuids,
    "next": nexts,
    "take": lambda: len(client.take("orders", BATCH)),
    "asked": lambda: len([client.next("events")]),
}


def repeat(work, until):
    count = 0
    while perf_counter() < until:
        count += work()
    return count


for line in sys.stdin:
    name, threads = line.split()
    begun = perf_counter()
    with ThreadPoolExecutor(int(threads)) as pool:
        counts = [pool.submit(repeat, WORKS[name], begun + SECONDS) for _ in range(int(threads))]
    print(sum(count.result() for count in counts) / (perf_counter() - begun), flush=True)
