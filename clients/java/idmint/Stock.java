package idmint;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicLongArray;

/** What a client holds of one key, and how much more it should fetch. Nothing here does I/O. */
final class Stock {
    /** The most that a server gives in one reply. */
    private static final long MOST_FETCHED = 1_000_000_000;

    private static final long LONGEST_RUN = 1 << 20;

    /** What a server says of a key that may be held. */
    record Plan(String term, long step, double runwaySeconds, long last) {}

    /** It has a size and no end, since the number after the highest ID is not a long. */
    record Range(long first, long size) {}

    record Grant(String term, List<Range> ranges, long size, long highest) {}

    /** A request for ranges. {@code need} is how many of them a caller is waiting for. */
    record Order(long size, long need, long after, long drops) {}

    /** The next few IDs, which callers take with no lock. */
    private static final class Run {
        /** The count lies amid unused slots, so that threads which write it do not slow the reading of anything else. */
        private static final int MIDDLE = 16;

        final long first;
        final long size;
        private final AtomicLongArray tries = new AtomicLongArray(2 * MIDDLE);

        Run(long first, long size) {
            this.first = first;
            this.size = size;
        }

        /** Counts a try, and gives how many came before it. That can pass {@code size}. */
        long countTry() {
            return tries.getAndIncrement(MIDDLE);
        }

        /** Makes every later try fail, and gives how many came before. */
        long end() {
            return tries.getAndSet(MIDDLE, size);
        }
    }

    private volatile Run run = new Run(0, 0);
    private volatile boolean isHeld;

    private final Deque<Range> ranges = new ArrayDeque<>();
    private long inRanges;
    private Plan plan = new Plan("", 1, 0, 0);
    private long drops;
    private long highest = -1;

    /** The IDs handed out lately. It fades over one runway, so under a steady load it is a runway's worth. */
    private double recent;

    private long recentAt = System.nanoTime();
    /** The size of the last grant, if the server cut it short for maxStep, a limit or the key's end. */
    private long cutTo = Long.MAX_VALUE;

    /** False for a key whose IDs only a server can make. */
    boolean isHeld() {
        return isHeld;
    }

    /** The next ID of the run, or -1 if that has ended. */
    long tryNext() {
        Run current = run;
        long offset = current.countTry();
        return offset < current.size ? current.first + offset : -1;
    }

    /** All of {@code count}, or null. */
    synchronized long[] take(int count) {
        // Another thread may have started a run while this one waited.
        long id = count == 1 ? tryNext() : -1;
        if (id >= 0) return new long[] {id};

        endRun();
        if (inRanges < count) return null;
        long[] ids = new long[count];
        for (int filled = 0; filled < count; ) {
            Range range = cut(count - filled);
            for (long i = 0; i < range.size; i++) ids[filled++] = range.first + i;
        }

        // A run is only a small share of what is held, since a refill can start only when it has ended.
        if (count == 1 && inRanges >= 8) {
            Range range = cut(Math.min(inRanges / 8, LONGEST_RUN));
            run = new Run(range.first, range.size);
        }
        return ids;
    }

    synchronized boolean isLow() {
        return isHeld && inRanges < Math.min(runway(), cutTo / 2 - 1);
    }

    /** Asks for what a call for {@code wanted} lacks, and enough to hold two runways. Whole steps fit the stripes. */
    synchronized Order order(int wanted) {
        long step = plan.step;
        long need = wanted == 0 ? 0 : Math.max(1, wanted - inRanges);
        // Nothing can be handed back, so to gather the rest of the key for a call that must fail would lose it.
        if (need > step && plan.last - need < highest) {
            throw new MintException("EXHAUSTED", "The key has too few IDs left for " + wanted + ". Ask for fewer.");
        }

        long steps = Math.max((need + step - 1) / step, (wanted + 2 * runway() - inRanges) / step);
        return new Order(Math.min(Math.max(1, steps) * step, MOST_FETCHED), need, highest, drops);
    }

    synchronized void add(Order order, Grant grant) {
        highest = grant.highest;
        if (grant.size > 0) cutTo = grant.size < order.size ? grant.size : Long.MAX_VALUE;

        if (!grant.term.equals(plan.term)) {
            // A poll brought news while this reply was on its way, so the reply may be the older of the two.
            if (order.drops != drops) return;
            drop();
            plan = new Plan(grant.term, plan.step, plan.runwaySeconds, plan.last);
        }
        ranges.addAll(grant.ranges);
        inRanges += grant.size;
    }

    /** Takes in a poll's news. With no plan, the key is not to be held. */
    synchronized void follow(Plan news) {
        if (news == null || !news.term.equals(plan.term)) drop();
        plan = news != null ? news : new Plan("", plan.step, plan.runwaySeconds, plan.last);
        isHeld = news != null;
    }

    private void drop() {
        endRun();
        drops++;
        ranges.clear();
        inRanges = 0;
    }

    /** Puts what is left of the run back with the ranges. A thread that still has the run gets no more from it. */
    private void endRun() {
        long used = run.end();
        if (used >= run.size) return;

        long left = run.size - used;
        ranges.addFirst(new Range(run.first + used, left));
        inRanges += left;
        recent = Math.max(0, recent - left);
    }

    /** Removes up to {@code most} IDs from the lowest range. */
    private Range cut(long most) {
        Range lowest = ranges.removeFirst();
        long size = Math.min(most, lowest.size);
        if (size < lowest.size) ranges.addFirst(new Range(lowest.first + size, lowest.size - size));
        inRanges -= size;

        long now = System.nanoTime();
        double fading = plan.runwaySeconds > 0 ? Math.exp((recentAt - now) / 1e9 / plan.runwaySeconds) : 0;
        recent = recent * fading + size;
        recentAt = now;
        return new Range(lowest.first, size);
    }

    /** How many IDs to have in hand. One ID says nothing about a rate, so it does not count. */
    private long runway() {
        return Math.max(plan.step / 2, plan.runwaySeconds > 0 ? (long) recent - 1 : 0);
    }
}
