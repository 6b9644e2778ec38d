import idmint.Client;
import idmint.Key;
import idmint.MintException;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;

/** What only the Java client has to mind. own-cases.test.ts runs it, with -ea and the URL of a server. */
final class JavaCases {
    public static void main(String[] args) throws InterruptedException {
        List<String> urls = List.of(args[0]);
        wrongSettings(urls);

        Client client = new Client(urls, null, Duration.ofMinutes(1));
        numbers(client);
        wrongArguments(client);
        interrupts(client);
        closing(client);
        System.out.println("passed");
    }

    private static void wrongSettings(List<String> urls) {
        for (String url : Arrays.asList(null, "", "localhost:7070", "ftp://a", "http://a?b", "http://me:secret@a")) {
            fails("INVALID_CONFIG", () -> new Client(Collections.singletonList(url), null));
        }
        fails("INVALID_CONFIG", () -> new Client(List.of(), null));
        fails("INVALID_CONFIG", () -> new Client(urls, "secret\nsecret"));
        fails("INVALID_CONFIG", () -> new Client(urls, null, Duration.ZERO));
        fails("INVALID_CONFIG", () -> new Client(urls, null, Duration.ofSeconds(Long.MAX_VALUE)));
    }

    private static void numbers(Client client) {
        assert client.nextLong("strict") == 1;
        assert Arrays.equals(client.key("strict").takeLongs(2), new long[] {2, 3});
        assert client.nextLong("events") < client.nextLong("events");
        fails("INVALID_ARGUMENT", () -> client.nextLong("padded"));

        Key last = client.key("last");
        for (long below = 99; below >= 0; below--) assert last.nextLong() == Long.MAX_VALUE - below;
        for (int i = 0; i < 3; i++) fails("EXHAUSTED", last::nextLong);
    }

    private static void wrongArguments(Client client) {
        for (String key : Arrays.asList(null, "", "orders\nstrict", "..", "\ud800", "k".repeat(129))) {
            fails("INVALID_ARGUMENT", () -> client.nextLong(key));
            fails("INVALID_ARGUMENT", () -> client.key(key));
        }
        fails("INVALID_ARGUMENT", () -> client.key("orders").takeLongs(Integer.MAX_VALUE));
        fails("INVALID_ARGUMENT", () -> client.next("receipts", "a\ud800", null));
        fails("INVALID_ARGUMENT", () -> client.next("padded", null, Map.of("a", 1.5)));
        fails("INVALID_ARGUMENT", () -> client.next("padded", null, Collections.singletonMap("a", null)));
    }

    private static void interrupts(Client client) {
        Key orders = client.key("orders");
        assert orders.nextLong() == 1;

        Thread.currentThread().interrupt();
        assert orders.nextLong() == 2 : "IDs in memory need no wait";
        try {
            orders.takeLongs(100_000);
            assert false : "the wait went on";
        } catch (CancellationException error) {
            assert Thread.interrupted();
        }
        assert orders.takeLongs(100_000)[0] == 3;
    }

    private static void closing(Client client) throws InterruptedException {
        Key orders = client.key("orders");
        orders.nextLong();
        List<Thread> threads = Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> thread.getName().startsWith("idmint-"))
                .toList();
        assert threads.size() == 2;

        client.close();
        client.close();
        fails("CLOSED", orders::nextLong);
        for (Thread thread : threads) thread.join();
    }

    private static void fails(String code, Runnable call) {
        try {
            call.run();
        } catch (MintException error) {
            if (!error.code().equals(code) || error.toString().contains("secret")) throw error;
            return;
        }
        throw new AssertionError("expected " + code);
    }
}
