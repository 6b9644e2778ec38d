/** A client for idmint servers. Start with {@link idmint.Client}. */
module idmint {
    requires java.net.http;

    exports idmint;
}
