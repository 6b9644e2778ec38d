package idmint;

import java.net.URI;
import java.net.URISyntaxException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * Gets IDs from idmint servers. Make one and share it: it is safe across threads. It hands out a plain sequence from
 * memory, and asks a server for any other key's IDs. Nothing is sent until the first call.
 *
 * <p>A failure is a {@link MintException}. A thread that is interrupted while it waits gets a
 * {@link java.util.concurrent.CancellationException}, and stays interrupted.
 */
public final class Client implements AutoCloseable {
    private static final Duration LONGEST_TIMEOUT = Duration.ofHours(1);
    /** The server knows the whole rule. This much keeps a name whole in a line of text and in a path. */
    private static final Pattern KEY_NAME = Pattern.compile("(?!\\.)[^\\p{Z}\\p{Cc}\\p{Cs}]{1,128}");

    private final Session session;

    /**
     * A client whose calls keep trying for 5 s.
     *
     * @param urls the servers' base URLs, in the order to try them
     * @param token a token that may mint the keys, or null
     */
    public Client(List<String> urls, String token) {
        this(urls, token, Duration.ofSeconds(5));
    }

    /**
     * A client with a timeout of its own.
     *
     * @param urls the servers' base URLs, in the order to try them
     * @param token a token that may mint the keys, or null
     * @param timeout how long a call keeps trying, up to an hour
     */
    public Client(List<String> urls, String token, Duration timeout) {
        if (urls == null || urls.isEmpty()) throw badUrls();
        // A token read from a file often ends in a line break.
        String bearer = token == null ? "" : token.strip();
        if (!bearer.matches("[ -~]*")) {
            throw new MintException(
                    "INVALID_CONFIG", "token must be one line of ASCII text. Copy it from the servers' config.");
        }
        if (timeout == null || timeout.compareTo(Duration.ZERO) <= 0 || timeout.compareTo(LONGEST_TIMEOUT) > 0) {
            throw new MintException("INVALID_CONFIG", "timeout must be above 0, and at most an hour.");
        }

        session = new Session(new Servers(urls.stream().map(Client::baseOf).toList(), bearer), timeout);
    }

    /** {@return a handle for the key} The first call for a key asks a server, so it finds a wrong URL or token. */
    public Key key(String key) {
        Key known = session.known(key);
        return known != null ? known : session.lookUp(requireName(key), session.begin(1));
    }

    /** {@return the next ID of a key whose IDs are numbers} */
    public long nextLong(String key) {
        Key known = session.known(key);
        return known != null ? known.nextLong() : Key.toLong(take(key, 1).get(0));
    }

    /** {@return the key's next ID} */
    public String next(String key) {
        Key known = session.known(key);
        return known != null ? known.next() : take(key, 1).get(0);
    }

    /** {@return the next ID of a scoped key or a template} Either of {@code scope} and {@code params} may be null. */
    public String next(String key, String scope, Map<String, ?> params) {
        return take(key, 1, scope, params).get(0);
    }

    /** {@return the key's next IDs, from 1 to 1,000,000 of them} */
    public List<String> take(String key, int count) {
        return take(key, count, null, null);
    }

    /** {@return the next IDs of a scoped key or a template} Either of {@code scope} and {@code params} may be null. */
    public List<String> take(String key, int count, String scope, Map<String, ?> params) {
        long deadline = session.begin(count);
        String query = queryOf(scope, params);
        // A key that takes a scope or parameters is never held, and the server refuses them for one that does not.
        if (!query.isEmpty() || !Session.MAY_HOLD) return session.fetchIds(requireName(key), count, query, deadline);

        Key known = session.known(key);
        return (known != null ? known : session.lookUp(requireName(key), deadline)).take(count, deadline);
    }

    /** Ends the client's threads. What it holds becomes a gap, and later calls fail with {@code CLOSED}. */
    @Override
    public void close() {
        session.close();
    }

    private static String baseOf(String url) {
        try {
            URI uri = new URI(url == null ? "" : url.strip());
            boolean isHttp = "http".equalsIgnoreCase(uri.getScheme()) || "https".equalsIgnoreCase(uri.getScheme());
            if (!isHttp || uri.toString().matches(".*[@?#].*")) throw badUrls();
            if (uri.getHost() == null || uri.getPort() > 65_535) {
                throw new MintException(
                        "INVALID_CONFIG", "urls has a wrong host or port. Java takes no \"_\" in a host's name.");
            }
            return uri.toASCIIString().replaceFirst("/+$", "");
        } catch (URISyntaxException error) {
            throw badUrls();
        }
    }

    /** No URL is shown, as it may hold a password. */
    private static MintException badUrls() {
        return new MintException(
                "INVALID_CONFIG",
                "urls must be http or https URLs with no user or query, such as http://localhost:7070.");
    }

    private static String requireName(String key) {
        if (key != null && KEY_NAME.matcher(key).matches()) return key;
        throw new MintException("INVALID_ARGUMENT", "key must be a key's name: 1 to 128 letters, digits and _ . : -");
    }

    private static String queryOf(String scope, Map<String, ?> params) {
        StringBuilder query = new StringBuilder(scope == null ? "" : "&scope=" + Request.escape(scope));
        if (params == null) return query.toString();

        params.forEach((name, value) -> {
            if (name == null || !(value instanceof String || value instanceof Integer || value instanceof Long)) {
                throw new MintException(
                        "INVALID_ARGUMENT",
                        "params." + name + " must be a String, an Integer or a Long. Give a date as ISO text.");
            }
            query.append("&param." + Request.escape(name) + "=" + Request.escape(value.toString()));
        });
        return query.toString();
    }
}
