package idmint;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;

/** What a client's keys share: the servers, a thread that polls for changes, and one that refills. */
final class Session {
    private static final int MOST_TAKEN = 1_000_000;
    /** The most that a server takes in one request. */
    private static final int MOST_IDS = 100_000;

    private static final int MOST_WATCHED = 1000;
    private static final long POLL_SECONDS = 1;
    /** A silent server must not use up the 5 s in which a change has to arrive. */
    private static final long POLL_PATIENCE_SECONDS = 2;

    /** Lambda's SnapStart starts many processes from one copy of memory, and each would hand out what was held. */
    static final boolean MAY_HOLD = !"snap-start".equals(System.getenv("AWS_LAMBDA_INITIALIZATION_TYPE"));

    interface Wait<T> {
        T run() throws InterruptedException;
    }

    private interface Step {
        void run() throws InterruptedException;
    }

    final Servers servers;

    private final Map<String, Key> keys = new ConcurrentHashMap<>();
    private final Duration timeout;
    private final BlockingQueue<Key> refills = new LinkedBlockingQueue<>();
    private final List<Thread> threads = new ArrayList<>();

    Session(Servers servers, Duration timeout) {
        this.servers = servers;
        this.timeout = timeout;
    }

    /** Spares callers a checked exception. The thread stays interrupted. */
    static <T> T waitFor(Wait<T> wait) {
        try {
            return wait.run();
        } catch (InterruptedException error) {
            Thread.currentThread().interrupt();
            throw new CancellationException("The thread was interrupted while it waited for IDs.");
        }
    }

    /** Checks a call for {@code count} IDs, and gives its deadline. */
    long begin(int count) {
        servers.requireOpen();
        if (count < 1 || count > MOST_TAKEN) {
            throw new MintException("INVALID_ARGUMENT", "count is " + count + ", but must be 1 to " + MOST_TAKEN + ".");
        }
        return System.nanoTime() + timeout.toNanos();
    }

    /** Null for a key that has not been looked up. */
    Key known(String name) {
        return name == null ? null : keys.get(name);
    }

    Key lookUp(String name, long deadline) {
        Key key = new Key(name, this);
        Request.News news = waitFor(() -> servers.call(Request.lookUp(name), deadline));
        if (!MAY_HOLD) return key;

        key.stock.follow(news.plan());
        return watch(key);
    }

    List<String> fetchIds(String key, int count, String query, long deadline) {
        List<String> ids = new ArrayList<>();
        while (ids.size() < count) {
            Request<List<String>> request = Request.ids(key, Math.min(count - ids.size(), MOST_IDS), query);
            ids.addAll(waitFor(() -> servers.call(request, deadline)));
        }
        return ids;
    }

    void queueRefill(Key key) {
        refills.add(key);
    }

    synchronized void close() {
        servers.close();
        for (Thread thread : threads) thread.interrupt();
        for (Key key : keys.values()) key.stock.follow(null);
    }

    private synchronized Key watch(Key key) {
        servers.requireOpen();
        if (threads.isEmpty()) {
            repeat("idmint-poll", this::pollAll);
            repeat("idmint-refill", this::refillNext);
        }
        return keys.computeIfAbsent(key.name, name -> key);
    }

    private void repeat(String name, Step step) {
        Thread thread = new Thread(() -> {
            try {
                for (; ; ) step.run();
            } catch (InterruptedException error) {
                // The client is closed.
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        threads.add(thread);
    }

    private void refillNext() throws InterruptedException {
        Key key = refills.take();
        key.refill(System.nanoTime() + timeout.toNanos());
    }

    private void pollAll() throws InterruptedException {
        SECONDS.sleep(POLL_SECONDS);
        List<String> names = List.copyOf(keys.keySet());
        for (int start = 0; start < names.size(); start += MOST_WATCHED) {
            poll(names.subList(start, Math.min(start + MOST_WATCHED, names.size())));
        }
    }

    private void poll(List<String> names) throws InterruptedException {
        long deadline = System.nanoTime() + SECONDS.toNanos(POLL_PATIENCE_SECONDS * servers.count());
        try {
            follow(names, servers.askEach(Request.watch(names), deadline));
        } catch (MintException error) {
            // With no server to ask, a client mints on. One whose token is refused would never hear of a change again.
            if (error.has("UNAUTHORIZED", "FORBIDDEN")) {
                follow(names, Collections.nCopies(names.size(), new Request.News(null, error)));
            }
        }
    }

    /** After any other error than a server's fault, calls go to a server, which gives them the error. */
    private synchronized void follow(List<String> names, List<Request.News> news) {
        if (servers.isClosed()) return;
        for (int i = 0; i < names.size(); i++) {
            MintException error = news.get(i).error();
            if (error != null && MintException.SERVER_FAULTS.contains(error.code())) continue;
            keys.get(names.get(i)).stock.follow(news.get(i).plan());
        }
    }
}
