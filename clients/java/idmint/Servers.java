package idmint;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Collectors;

/**
 * The servers as one: a request goes to the one that last worked, and on to the others. A deadline is a value of
 * {@link System#nanoTime}.
 */
final class Servers {
    private static final long FIRST_PAUSE_NANOS = MILLISECONDS.toNanos(20);
    private static final long LONGEST_PAUSE_NANOS = MILLISECONDS.toNanos(500);
    private static final String ADVICE = "Check that the servers are running and that urls is right.";

    private final List<String> urls;
    private final String token;
    private final CountDownLatch closing = new CountDownLatch(1);
    /** The first cluster that answered, which is the only one whose replies count. */
    private final AtomicReference<String> cluster = new AtomicReference<>();

    /** Null once closed. Java 17 ends its threads and connections only when nothing refers to it. */
    private volatile HttpClient http = HttpClient.newBuilder()
            .version(HttpClient.Version.HTTP_1_1)
            // A redirect can turn a POST into a GET, which a cache may answer with IDs that it has given before.
            .followRedirects(HttpClient.Redirect.NEVER)
            .build();

    private volatile int preferred;
    /** What the calls that are waiting now last met. */
    private volatile MintException obstacle;

    Servers(List<String> urls, String token) {
        this.urls = urls;
        this.token = token;
    }

    int count() {
        return urls.size();
    }

    void close() {
        http = null;
        closing.countDown();
    }

    boolean isClosed() {
        return http == null;
    }

    void requireOpen() {
        if (isClosed()) throw closed();
    }

    /** Tries until the deadline, through an outage and through refusals for the token's limit. */
    <T> T call(Request<T> request, long deadline) throws InterruptedException {
        for (long pause = FIRST_PAUSE_NANOS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_NANOS)) {
            try {
                T value = askEach(request, deadline);
                obstacle = null;
                return value;
            } catch (MintException error) {
                if (!error.has("STORE_UNAVAILABLE", "RATE_LIMITED")) throw error;
                obstacle = error;

                long jittered = ThreadLocalRandom.current().nextLong(pause / 2, pause);
                long wait = Math.max(error.retryAfter().toNanos(), jittered);
                if (wait + FIRST_PAUSE_NANOS >= deadline - System.nanoTime()) throw error;
                closing.await(wait, NANOSECONDS);
            }
        }
    }

    /** Asks each server at most once. They share the time, so that a silent one leaves some for the others. */
    <T> T askEach(Request<T> request, long deadline) throws InterruptedException {
        List<MintException> failures = new ArrayList<>();
        int first = preferred;
        for (int asked = 0; asked < count(); asked++) {
            long nanos = (deadline - System.nanoTime()) / (count() - asked);
            if (nanos <= 0) break;

            int index = (first + asked) % count();
            try {
                T value = ask(urls.get(index), request, nanos);
                if (index != first) preferred = index;
                return value;
            } catch (MintException error) {
                requireOpen();
                if (MintException.REFUSALS.contains(error.code())) throw error;
                failures.add(error);
            }
        }

        if (failures.isEmpty()) throw timedOut();
        for (MintException failure : failures) {
            if (!failure.has("STORE_UNAVAILABLE")) throw failure;
        }
        String reasons = failures.stream().map(Throwable::getMessage).collect(Collectors.joining(" "));
        throw new MintException("STORE_UNAVAILABLE", reasons + " " + ADVICE);
    }

    MintException timedOut() {
        MintException last = obstacle;
        if (last != null) return new MintException(last.code(), last.getMessage(), last.retryAfter());
        return new MintException("STORE_UNAVAILABLE", "The call did not get its IDs within the timeout. " + ADVICE);
    }

    private <T> T ask(String url, Request<T> request, long nanos) throws InterruptedException {
        String nonce = request.hasNonce() ? UUID.randomUUID().toString() : null;
        try {
            HttpResponse<String> response = send(url, request, nonce, nanos);
            String speaker = response.headers().firstValue("idmint-cluster").orElse("");
            requireCluster(url, speaker);
            List<String> lines = linesOf(response);
            Request.require(
                    !speaker.isEmpty(),
                    "its reply has no idmint-cluster header. Upgrade it, or have the proxy pass that on");
            Request.require(
                    nonce == null || lines.contains("nonce " + nonce),
                    "its reply does not echo the nonce, so it answers another request");

            T value = request.read().apply(lines);
            cluster.compareAndSet(null, speaker);
            requireCluster(url, speaker);
            return value;
        } catch (IOException | IllegalArgumentException error) {
            // The error is not kept as the cause, since its text could hold the token.
            String reason = Objects.requireNonNullElse(error.getMessage(), describe(error));
            throw new MintException("STORE_UNAVAILABLE", url + ": " + withoutToken(reason).replaceFirst("\\.?$", "."));
        }
    }

    private HttpResponse<String> send(String url, Request<?> request, String nonce, long nanos)
            throws IOException, InterruptedException {
        URI uri = URI.create(url + request.path() + (nonce == null ? "" : "&nonce=" + nonce));
        HttpRequest.Builder post = HttpRequest.newBuilder(uri)
                .POST(HttpRequest.BodyPublishers.ofString(request.body()))
                .timeout(Duration.ofNanos(nanos))
                .header("Accept", "text/plain; errors=text");
        if (!request.body().isEmpty()) post.header("Content-Type", "text/plain");
        if (!token.isEmpty()) post.header("Authorization", "Bearer " + token);
        if (request.isAhead()) post.header("idmint-ahead", "1");

        HttpClient client = http;
        if (client == null) throw closed();
        long deadline = System.nanoTime() + nanos;
        return client.send(post.build(), headers -> new TimedBody(deadline));
    }

    /** The lines of a success. Any other reply throws. */
    private List<String> linesOf(HttpResponse<String> response) {
        int status = response.statusCode();
        String body = response.body();
        String type = response.headers().firstValue("content-type").orElse("");
        Request.require(
                !type.contains("json"), "HTTP " + status + " in JSON. If it is idmint, upgrade it to 0.2.0 or later");

        boolean isText = type.startsWith("text/plain");
        if (isText && status == 200 && body.endsWith("\n")) {
            return List.of(body.substring(0, body.length() - 1).split("\n", -1));
        }

        String[] words = body.strip().split(" ", 2);
        String code = words[0];
        boolean isCode = MintException.REFUSALS.contains(code) || MintException.SERVER_FAULTS.contains(code);
        Request.require(
                isText && status >= 400 && isCode && words.length == 2,
                "HTTP " + status + ", which is not a reply of idmint");
        // The server's CLOSED must not read as the client's.
        Request.require(!code.equals("CLOSED"), "it is stopping");
        Request.require(!code.equals("STORE_UNAVAILABLE"), words[1]);

        String header = response.headers().firstValue("retry-after").orElse("");
        long seconds = header.matches("[1-9]\\d{0,8}") ? Long.parseLong(header) : 1;
        Duration retryAfter = code.equals("RATE_LIMITED") ? Duration.ofSeconds(seconds) : Duration.ZERO;
        throw new MintException(code, withoutToken(words[1]), retryAfter);
    }

    private void requireCluster(String url, String speaker) {
        String first = cluster.get();
        if (first == null || speaker.isEmpty() || speaker.equals(first)) return;
        throw new MintException(
                "STORE_MISMATCH",
                url + " uses another store than the one that first answered this client, so its IDs could repeat. "
                        + "Give all the servers one store, or make a new client.");
    }

    private String withoutToken(String text) {
        return token.isEmpty() ? text : text.replace(token, "***");
    }

    /** The JDK gives no message for a refused connection or an unknown host. Its deepest cause tells them apart. */
    private static String describe(Throwable error) {
        Throwable deepest = error;
        while (deepest.getCause() != null) deepest = deepest.getCause();
        return error.getClass().getSimpleName() + " (" + deepest.getClass().getSimpleName() + ")";
    }

    private static MintException closed() {
        return new MintException("CLOSED", "This client is closed. Make a new one.");
    }
}
