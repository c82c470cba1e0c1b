package io.dockline.bench;

import static org.assertj.core.api.Assertions.assertThat;

import io.grpc.MethodDescriptor;
import java.util.function.DoubleConsumer;
import java.util.function.IntFunction;
import java.util.function.IntToDoubleFunction;
import java.util.function.ObjIntConsumer;
import java.util.function.Predicate;

/**
 * A repeatable call. {@code sampler} takes the iteration number, makes the call, verifies the
 * response and returns the latency in milliseconds.
 */
record ReadOperation(String metric, IntToDoubleFunction sampler) {
  private static final int MAX_SAMPLES = 1000;
  private static final int MIN_SAMPLES = 5;
  private static final int SAMPLING_MILLIS = 700;

  /** {@code requestFactory} and {@code verifier} receive the iteration number. */
  static <Q, R> ReadOperation of(
      BenchmarkRunner runner,
      String metric,
      MethodDescriptor<Q, R> method,
      IntFunction<Q> requestFactory,
      ObjIntConsumer<R> verifier) {
    return new ReadOperation(
        metric,
        iteration -> {
          TimingClient.TimedCall<R> timed =
              runner.client.call(method, requestFactory.apply(iteration));
          verifier.accept(timed.getFirstResponse(), iteration);
          return timed.millis();
        });
  }

  static <Q, R> ReadOperation of(
      BenchmarkRunner runner, MethodDescriptor<Q, R> method, Q request, Predicate<R> isValid) {
    return of(
        runner,
        method.getBareMethodName(),
        method,
        _ -> request,
        (response, _) -> assertThat(isValid.test(response)).as("the response is valid").isTrue());
  }

  /** Records consecutive samples, after a warm-up of the same length. */
  void measureRepeatedly(BenchmarkRunner runner) {
    runner.runTask(
        metric,
        _ -> {
          collectSamples(_ -> {});
          collectSamples(millis -> runner.recordSample(metric, millis));
        });
  }

  private void collectSamples(DoubleConsumer consumer) {
    long startNanos = System.nanoTime();
    for (int iteration = 0; iteration < MAX_SAMPLES; iteration++) {
      if (iteration >= MIN_SAMPLES
          && BenchmarkRunner.getMillisSince(startNanos) > SAMPLING_MILLIS) {
        return;
      }
      consumer.accept(sampler.applyAsDouble(iteration));
    }
  }
}
