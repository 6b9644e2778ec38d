package idmint;

import java.time.Duration;
import java.util.Set;

/** Every failure of idmint. The message names the cause and the way out, and never holds the token. */
public final class MintException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The codes of status 5xx. Another server may do better. */
    static final Set<String> SERVER_FAULTS = Set.of(
            "CLOSED", "INTERNAL", "NODE_IN_USE", "NO_FREE_NODE", "STORE_MISMATCH", "STORE_MOVED", "STORE_ROLLED_BACK",
            "STORE_UNAVAILABLE", "STRATEGY_FAILED");

    /** The codes of status 4xx. Every server would say the same. */
    static final Set<String> REFUSALS = Set.of(
            "EXHAUSTED", "FORBIDDEN", "INVALID_ARGUMENT", "INVALID_CONFIG", "KEY_CONFLICT", "KEY_RETIRED",
            "NOT_SAFE_INTEGER", "RATE_LIMITED", "UNAUTHORIZED", "UNKNOWN_KEY");

    private final String code;
    private final Duration retryAfter;

    MintException(String code, String message) {
        this(code, message, Duration.ZERO);
    }

    MintException(String code, String message, Duration retryAfter) {
        super(message);
        this.code = code;
        this.retryAfter = retryAfter;
    }

    /** {@return why the call failed, such as {@code UNKNOWN_KEY}} */
    public String code() {
        return code;
    }

    /** {@return whether waiting can help} */
    public boolean retryable() {
        return has("RATE_LIMITED", "STORE_UNAVAILABLE", "NO_FREE_NODE", "NODE_IN_USE");
    }

    /** {@return for {@code RATE_LIMITED}, the time until the token's limit has room, and otherwise zero} */
    public Duration retryAfter() {
        return retryAfter;
    }

    @Override
    public String toString() {
        return getClass().getName() + ": " + code + ": " + getMessage();
    }

    boolean has(String... codes) {
        return Set.of(codes).contains(code);
    }
}
