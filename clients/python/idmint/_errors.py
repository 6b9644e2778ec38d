RETRYABLE = {"RATE_LIMITED", "STORE_UNAVAILABLE", "NO_FREE_NODE", "NODE_IN_USE"}

# The codes of status 5xx. Another server may do better.
SERVER_FAULTS = {
    "CLOSED",
    "INTERNAL",
    "NODE_IN_USE",
    "NO_FREE_NODE",
    "STORE_MISMATCH",
    "STORE_MOVED",
    "STORE_ROLLED_BACK",
    "STORE_UNAVAILABLE",
    "STRATEGY_FAILED",
}

# The codes of status 4xx. Every server would say the same.
REFUSALS = {
    "EXHAUSTED",
    "FORBIDDEN",
    "INVALID_ARGUMENT",
    "INVALID_CONFIG",
    "KEY_CONFLICT",
    "KEY_RETIRED",
    "NOT_SAFE_INTEGER",
    "RATE_LIMITED",
    "UNAUTHORIZED",
    "UNKNOWN_KEY",
}


class MintError(Exception):
    """Every failure of idmint. `code` says which, and `retryable` whether waiting can help."""

    def __init__(self, code: str, message: str, retry_after: float = 0) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = code in RETRYABLE
        self.retry_after = retry_after
        """For RATE_LIMITED, the seconds until the token's limit has room."""

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
