package idmint;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * One of the three requests of the plain-text protocol.
 *
 * @param read gets the lines of a reply. If it throws an IllegalArgumentException, the server has failed.
 * @param hasNonce whether the reply must echo a nonce, which shows that it is not a replay of an earlier one
 * @param isAhead marks a refill that nobody waits for
 */
record Request<T>(String path, String body, Function<List<String>, T> read, boolean hasNonce, boolean isAhead) {
    /** What a server says of a key: how to hold it, or why it has no IDs. With neither, only a server can make them. */
    record News(Stock.Plan plan, MintException error) {}

    static Request<List<News>> watch(List<String> keys) {
        return new Request<>("/v1/watch", String.join("\n", keys) + "\n", lines -> {
            require(lines.size() == keys.size(), "its reply does not have a line for each key");
            List<News> news = new ArrayList<>();
            for (int i = 0; i < keys.size(); i++) news.add(readNews(keys.get(i), lines.get(i)));
            return news;
        }, false, false);
    }

    /** A watch of one key that fails if the key has an error, so that the next server is asked where that may help. */
    static Request<News> lookUp(String key) {
        Request<List<News>> watch = watch(List.of(key));
        return new Request<>(watch.path, watch.body, watch.read.andThen(news -> {
            if (news.get(0).error != null) throw news.get(0).error;
            return news.get(0);
        }), false, false);
    }

    static Request<Stock.Grant> ranges(String key, Stock.Order order) {
        String path = "/v1/ranges/" + escape(key) + "?count=" + order.size() + "&need=" + Math.max(1, order.need());
        if (order.after() >= 0) path += "&after=" + order.after();
        return new Request<>(path, "", lines -> readGrant(order, lines), true, order.need() == 0);
    }

    static Request<List<String>> ids(String key, int count, String query) {
        return new Request<>("/v1/ids/" + escape(key) + "?count=" + count + query, "", lines -> {
            require(lines.size() == count && !lines.contains(""), "its reply does not hold the IDs asked for");
            return lines;
        }, false, false);
    }

    static String escape(String text) {
        // The encoder would send "?" for half a surrogate pair, and so give two scopes one counter.
        if (!UTF_8.newEncoder().canEncode(text)) {
            throw new MintException("INVALID_ARGUMENT", "\"" + text + "\" is not valid Unicode.");
        }
        return URLEncoder.encode(text, UTF_8).replace("+", "%20");
    }

    private static News readNews(String key, String line) {
        String[] words = line.split(" ");
        String verdict = words.length >= 2 && words[0].equals(key) ? words[1] : "";
        if (verdict.equals("ids")) return new News(null, null);

        if (verdict.equals("error") && words.length >= 4) {
            return new News(null, new MintException(words[2], line.split(" ", 4)[3]));
        }

        require(verdict.equals("ranges") && words.length >= 6, "its reply says nothing of the key \"" + key + "\"");
        long step = Long.parseLong(words[3]);
        require(step > 0, "its reply has no step");
        var plan = new Stock.Plan(words[2], step, Double.parseDouble(words[4]), Long.parseLong(words[5]));
        return new News(plan, null);
    }

    private static Stock.Grant readGrant(Stock.Order order, List<String> lines) {
        String term = "";
        List<Stock.Range> ranges = new ArrayList<>();
        long highest = order.after();
        long total = 0;
        for (String line : lines) {
            String[] words = line.split(" ");
            if (words.length >= 2 && words[0].equals("term")) term = words[1];
            if (words.length < 3 || !words[0].equals("range")) continue;

            long first = Long.parseLong(words[1]);
            long last = Long.parseLong(words[2]);
            require(highest < first && first <= last, "its ranges do not rise above those before");
            require(last - first < order.size() - total, "its ranges hold more IDs than were asked for");
            ranges.add(new Stock.Range(first, last - first + 1));
            total += last - first + 1;
            highest = last;
        }

        require(!term.isEmpty() && (order.need() == 0 || total > 0), "its reply lacks a term or a range");
        return new Stock.Grant(term, ranges, total, highest);
    }

    static void require(boolean isTrue, String fault) {
        if (!isTrue) throw new IllegalArgumentException(fault);
    }
}
