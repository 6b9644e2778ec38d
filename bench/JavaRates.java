import idmint.Client;
import idmint.Key;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.IntSupplier;

/** Times the Java client for languages.mjs. Each work has a loop of its own, and gives how many IDs it made. */
final class JavaRates {
    private static final long NANOS = 200_000_000;
    private static final int BATCH = 10_000;

    /** Keeps the compiler from leaving out the IDs. */
    private static volatile long sink;

    public static void main(String[] args) throws Exception {
        Client client = new Client(List.of(args[0]), null);
        Key orders = client.key("orders");
        AtomicLong counter = new AtomicLong();
        Map<String, IntSupplier> works = Map.of(
                "atomic", () -> {
                    long sum = 0;
                    for (int i = 0; i < BATCH; i++) sum += counter.incrementAndGet();
                    return made(BATCH, sum);
                },
                "handle", () -> {
                    long sum = 0;
                    for (int i = 0; i < BATCH; i++) sum += orders.nextLong();
                    return made(BATCH, sum);
                },
                "named", () -> {
                    long sum = 0;
                    for (int i = 0; i < BATCH; i++) sum += client.nextLong("orders");
                    return made(BATCH, sum);
                },
                "take", () -> made(1000, orders.takeLongs(1000)[999]),
                "asked", () -> made(1, client.nextLong("events")));

        Scanner in = new Scanner(System.in);
        while (in.hasNext()) System.out.println(rate(works.get(in.next()), in.nextInt()));
    }

    private static int made(int count, long sum) {
        sink = sum;
        return count;
    }

    private static double rate(IntSupplier work, int threads) throws Exception {
        long begun = System.nanoTime();
        List<FutureTask<Long>> tasks = new ArrayList<>();
        for (int i = 0; i < threads; i++) {
            tasks.add(new FutureTask<>(() -> {
                long count = 0;
                while (System.nanoTime() - begun < NANOS) count += work.getAsInt();
                return count;
            }));
            new Thread(tasks.get(i)).start();
        }

        long count = 0;
        for (FutureTask<Long> task : tasks) count += task.get();
        return count * 1e9 / (System.nanoTime() - begun);
    }
}
