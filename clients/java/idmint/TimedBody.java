package idmint;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.net.http.HttpResponse.BodySubscriber;
import java.net.http.HttpResponse.BodySubscribers;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow.Subscription;

/**
 * Reads a reply's text by a deadline, since a request's own timeout ends once the headers have come. Waiting on
 * {@code sendAsync} would do the same, but on a machine with few cores it starts a thread for each request.
 */
final class TimedBody implements BodySubscriber<String> {
    private final BodySubscriber<String> text = BodySubscribers.ofString(UTF_8);
    private final CompletableFuture<String> result;

    TimedBody(long deadline) {
        result = text.getBody().toCompletableFuture().orTimeout(deadline - System.nanoTime(), NANOSECONDS);
    }

    @Override
    public CompletionStage<String> getBody() {
        return result;
    }

    @Override
    public void onSubscribe(Subscription subscription) {
        text.onSubscribe(subscription);
        result.whenComplete((body, error) -> {
            if (error != null) subscription.cancel();
        });
    }

    @Override
    public void onNext(List<ByteBuffer> bytes) {
        text.onNext(bytes);
    }

    @Override
    public void onError(Throwable error) {
        text.onError(error);
    }

    @Override
    public void onComplete() {
        text.onComplete();
    }
}
