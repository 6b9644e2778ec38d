import static java.nio.charset.StandardCharsets.UTF_8;

import idmint.Client;
import idmint.Key;
import idmint.MintException;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;

/** Runs the Java client for the suite. drivers.ts describes the commands. */
final class Driver {
    private static Client client;

    public static void main(String[] args) throws Exception {
        client = new Client(List.of(args[0].split(",")), args[1], Duration.ofMillis(Long.parseLong(args[2])));
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        PrintStream out = new PrintStream(System.out, true, UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            List<String> reply = new ArrayList<>(List.of("ok"));
            try {
                reply.addAll(run(line.split("\t", -1)));
            } catch (MintException error) {
                reply = List.of("error", error.code(), error.getMessage());
            }
            out.println(String.join("\t", reply));
        }
    }

    private static List<String> run(String[] words) throws Exception {
        Map<String, String> params = new HashMap<>();
        for (String word : words) {
            String[] pair = word.split("=", 2);
            if (pair.length == 2) params.put(pair[0], pair[1]);
        }
        String scope = params.remove("scope");

        return switch (words[0]) {
            case "next" -> List.of(words.length == 2 ? client.next(words[1]) : client.next(words[1], scope, params));
            case "take" -> client.take(words[1], Integer.parseInt(words[2]), scope, params);
            case "threads" -> threads(words[1], Integer.parseInt(words[2]), Integer.parseInt(words[3]));
            default -> {
                client.close();
                yield List.of();
            }
        };
    }

    private static List<String> threads(String key, int count, int rounds) throws Exception {
        List<FutureTask<String>> tasks = new ArrayList<>();
        for (int i = 0; i < count; i++) tasks.add(new FutureTask<>(() -> mix(key, rounds)));
        for (FutureTask<String> task : tasks) new Thread(task).start();

        List<String> ids = new ArrayList<>();
        for (FutureTask<String> task : tasks) ids.add(task.get());
        return ids;
    }

    private static String mix(String name, int rounds) {
        Key key = client.key(name);
        List<String> ids = new ArrayList<>();
        for (int round = 1; round <= rounds; round++) {
            if (round % 50 == 0) ids.addAll(key.take(20));
            else ids.add(round % 2 == 0 ? client.next(name) : Long.toString(key.nextLong()));
        }
        return String.join(" ", ids);
    }
}
