"""What only the Python client has to mind. It needs a server with the keys `orders` and `strict`, at IDMINT_URL."""

import copy
import ctypes
import gc
import os
import pickle
import signal
import socket
import threading
import time
import traceback
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

from idmint import Client, MintError

URL = os.environ["IDMINT_URL"]
KEYS = ["orders", "strict"]


def in_child(work, fork=os.fork):
    """Forks, and gives a function that waits for the IDs that `work` gave in the child."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = fork()
    if pid == 0:
        try:
            # A child that deadlocks ends by itself.
            signal.alarm(60)
            with open(writer, "w") as pipe:
                pipe.write(" ".join(work()))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    os.close(writer)

    def result():
        with open(reader) as pipe:
            ids = pipe.read().split()
        os.waitpid(pid, 0)
        return ids

    return result


def wait_for_no_threads():
    while any(thread.name == "idmint" for thread in threading.enumerate()):
        time.sleep(0.05)


class Cases(unittest.TestCase):
    def setUp(self):
        self.client = Client(URL, timeout=60)
        self.addCleanup(self.client.close)

    def mint(self, count=5):
        return [f"{key}:{self.client.next(key)}" for _ in range(count) for key in KEYS]

    def assert_distinct(self, ids, count):
        self.assertEqual((len(ids), len(set(ids))), (count, count))

    def assert_fails(self, code, call, *args, **options):
        with self.assertRaises(MintError, msg=(args, options)) as caught:
            call(*args, **options)
        self.assertEqual(caught.exception.code, code, (args, options))
        return caught.exception

    def test_a_child_and_a_grandchild_drop_what_was_held(self):
        next_id = self.client.next
        ids = self.mint()
        child = in_child(lambda: [f"orders:{next_id('orders')}", *in_child(self.mint)(), *self.mint()])
        self.assert_distinct(ids + self.mint(20) + child(), 71)

    def test_threads_that_start_together_in_a_child(self):
        def mint_in_threads():
            with ThreadPoolExecutor(4) as pool:
                return [id for ids in pool.map(self.mint, [5] * 4) for id in ids]

        ids = self.mint()
        self.assert_distinct(ids + in_child(mint_in_threads)() + self.mint(), 60)

    def test_a_fork_while_other_threads_hold_locks_and_sockets(self):
        is_over = threading.Event()

        def keep_busy(key, count):
            ids = []
            while not is_over.wait(0.001):
                ids += [f"{key}:{id}" for id in self.client.take(key, count)]
            return ids

        with ThreadPoolExecutor() as pool:
            busy = [pool.submit(keep_busy, key, count) for key in KEYS for count in (1, 90)]
            children = [id for _ in range(15) for id in in_child(self.mint)()]
            is_over.set()
        parents = [id for future in busy for id in future.result()]
        self.assert_distinct(parents + children, len(parents) + 150)

    def test_a_fork_that_runs_none_of_pythons_hooks(self):
        # Such a fork leaves the interpreter broken unless the other threads are asleep, as they are before a poll.
        wait_for_no_threads()
        ids = self.mint(1)
        time.sleep(0.2)
        child = in_child(self.mint, ctypes.PyDLL(None).fork)
        self.assert_distinct(ids + self.mint() + child(), 22)

    def test_a_child_may_close_the_client_and_the_parent_go_on(self):
        ids = self.mint()
        in_child(lambda: self.client.close() or [])()
        self.assert_distinct(ids + self.mint(), 20)

    def test_interrupts_at_any_point_cost_only_gaps(self):
        is_armed = False

        def interrupt(*_):
            nonlocal is_armed
            if is_armed:
                is_armed = False
                raise KeyboardInterrupt

        # An interrupt can part a socket from its owner, and the collector then closes it.
        warnings.simplefilter("ignore", ResourceWarning)
        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
        ids, interrupts = self.mint(), 0
        for turn in range(1500):
            key = KEYS[turn % 10 == 0]
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, (1 + turn % 97) * 1e-5)
                while is_armed:
                    ids += [f"{key}:{id}" for id in self.client.take(key, 1 + turn % 3)]
            except KeyboardInterrupt:
                interrupts += 1

        self.assertGreater(interrupts, 1000)
        with ThreadPoolExecutor() as pool:
            ids += [f"orders:{id}" for id in pool.submit(self.client.take, "orders", 1_000_000).result()]
        self.assert_distinct(ids, len(ids))

    def test_it_cannot_be_copied_but_its_errors_can(self):
        for clone in (pickle.dumps, copy.copy, copy.deepcopy):
            self.assertRaisesRegex(TypeError, "Make a new one", clone, self.client)

        error = self.assert_fails("UNKNOWN_KEY", self.client.next, "nope")
        clone = pickle.loads(pickle.dumps(error))
        self.assertEqual((clone.code, clone.retryable, str(clone)), ("UNKNOWN_KEY", False, str(error)))

    def test_its_threads_end_when_it_is_closed_or_forgotten(self):
        with Client(URL) as closed:
            closed.next("orders")
        Client(URL).next("orders")
        gc.collect()
        wait_for_no_threads()
        self.assert_fails("CLOSED", closed.next, "orders")

    def test_close_ends_a_call_that_waits_for_a_server(self):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            client = Client(f"http://127.0.0.1:{unused.getsockname()[1]}", timeout=3600)
            threading.Timer(0.2, client.close).start()
            self.assert_fails("CLOSED", client.next, "orders")

    def test_wrong_arguments(self):
        self.client.next("orders")
        for key in (None, 7, b"orders", ["orders"], "", "orders\nstrict", "..", "\ud800", "k" * 129):
            self.assert_fails("INVALID_ARGUMENT", self.client.next, key)
        for count in (None, "2", 2.0, True, -1, 10**30):
            self.assert_fails("INVALID_ARGUMENT", self.client.take, "orders", count)
        for scope in (7.5, True, b"a", "", "\ud800"):
            self.assert_fails("INVALID_ARGUMENT", self.client.next, "receipts", scope)
        self.assertEqual([self.client.next("receipts", scope) for scope in (4711, "4711")], ["1", "2"])
        for params in ("a=b", [("a", "b")], {1: "b"}, {"a": None}, {"a": 1.5}, {"a": True}):
            self.assert_fails("INVALID_ARGUMENT", self.client.next, "orders", params=params)

    def test_wrong_settings_are_refused_and_not_shown(self):
        for urls in (None, [], [7], "localhost:7070", "ftp://a", "http://a:port", "http://a?b", "http://me:secret@a"):
            self.assertNotIn("secret", str(self.assert_fails("INVALID_CONFIG", Client, urls)))
        for token in (7, b"secret", "secret\nsecret", "secret\N{EM DASH}"):
            self.assertNotIn("secret", str(self.assert_fails("INVALID_CONFIG", Client, URL, token)))
        for timeout in (0, "5", None, float("nan"), float("inf")):
            self.assert_fails("INVALID_CONFIG", Client, URL, timeout=timeout)


if __name__ == "__main__":
    unittest.main()
