package idmint;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;

/** A handle for one key that takes no scope or parameters. It is the fastest way to IDs, and is safe across threads. */
public final class Key {
    private static final Duration REFILL_PAUSE = Duration.ofSeconds(1);

    final String name;
    final Stock stock = new Stock();

    private final Session session;
    /** Held across a request for ranges, so that each starts above the last. */
    private final ReentrantLock fetching = new ReentrantLock(true);
    /** Set while a caller gathers IDs over several requests. Others then queue, or they could starve it. */
    private volatile boolean isClaimed;
    /** No refill is queued before this time. */
    private volatile long refillAt = System.nanoTime();

    Key(String name, Session session) {
        this.name = name;
        this.session = session;
    }

    /** {@return the next ID of a key whose IDs are numbers} */
    public long nextLong() {
        long id = stock.tryNext();
        return id >= 0 ? id : takeLongs(1)[0];
    }

    /** {@return the next ID} */
    public String next() {
        long id = stock.tryNext();
        return id >= 0 ? Long.toString(id) : take(1).get(0);
    }

    /**
     * {@return the next IDs of a key whose IDs are numbers}
     *
     * @param count from 1 to 1,000,000
     */
    public long[] takeLongs(int count) {
        long deadline = session.begin(count);
        long[] held = takeHeld(count, deadline);
        if (held != null) return held;
        return session.fetchIds(name, count, "", deadline).stream().mapToLong(Key::toLong).toArray();
    }

    /**
     * {@return the next IDs}
     *
     * @param count from 1 to 1,000,000
     */
    public List<String> take(int count) {
        return take(count, session.begin(count));
    }

    List<String> take(int count, long deadline) {
        long[] held = takeHeld(count, deadline);
        if (held == null) return session.fetchIds(name, count, "", deadline);

        List<String> ids = new ArrayList<>(count);
        for (long id : held) ids.add(Long.toString(id));
        return ids;
    }

    /** Leading zeros are refused too, as "07" and "7" are two IDs. */
    static long toLong(String id) {
        try {
            long value = Long.parseLong(id);
            if (Long.toString(value).equals(id)) return value;
        } catch (NumberFormatException error) {
            // It gets the same message.
        }
        throw new MintException("INVALID_ARGUMENT", "This key's IDs are text, like \"" + id + "\". Use next or take.");
    }

    /** Gives null if the key is not one to hold. */
    private long[] takeHeld(int count, long deadline) {
        if (!stock.isHeld()) return null;

        long[] ids = isClaimed ? null : stock.take(count);
        if (ids == null) ids = Session.waitFor(() -> fetchAndTake(count, deadline));

        long now = System.nanoTime();
        if (now - refillAt >= 0 && stock.isLow()) {
            refillAt = now + REFILL_PAUSE.toNanos();
            session.queueRefill(this);
        }
        return ids;
    }

    private long[] fetchAndTake(int count, long deadline) throws InterruptedException {
        if (!fetching.tryLock(deadline - System.nanoTime(), NANOSECONDS)) throw session.servers.timedOut();
        try {
            for (; ; ) {
                session.servers.requireOpen();
                long[] ids = stock.take(count);
                if (ids != null || !stock.isHeld()) return ids;

                Stock.Order order = stock.order(count);
                Stock.Grant grant = session.servers.call(Request.ranges(name, order), deadline);
                isClaimed = true;
                stock.add(order, grant);
            }
        } finally {
            isClaimed = false;
            fetching.unlock();
        }
    }

    /** Fetches ahead. A failure is for the caller who runs out to report. */
    void refill(long deadline) throws InterruptedException {
        Duration pause = Duration.ZERO;
        // A caller who holds the lock is fetching already.
        boolean isLocked = fetching.tryLock();
        try {
            if (!isLocked || !stock.isLow()) return;
            Stock.Order order = stock.order(0);
            Stock.Grant grant = session.servers.askEach(Request.ranges(name, order), deadline);
            stock.add(order, grant);
            if (grant.size() == 0) pause = REFILL_PAUSE;
        } catch (MintException error) {
            pause = error.has("RATE_LIMITED") ? error.retryAfter() : REFILL_PAUSE;
        } finally {
            refillAt = System.nanoTime() + pause.toNanos();
            if (isLocked) fetching.unlock();
        }
    }
}
