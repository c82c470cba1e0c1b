package io.dockline.bench;

import java.nio.file.Path;

/** The options of hack/bench, from BENCH_* environment variables, which the nodes inherit. */
final class BenchmarkOptions {
  static final int POD_COUNT = getInt("PODS");
  static final int ROUND_COUNT = getInt("ROUNDS");
  static final int IDLE_SECONDS = getInt("IDLE");
  static final int ANNOTATION_BYTES = getInt("ANNOTATION");
  static final int IMAGE_COUNT = getInt("IMAGES");
  static final int REPLICA_COUNT = getInt("REPLICAS");
  static final String CRICTL = getString("CRICTL");
  static final String INSPECT_SCRIPT = getString("INSPECT");
  static final Path OUTPUT_DIRECTORY = Path.of(getString("OUTPUT"));

  private BenchmarkOptions() {}

  static String getString(String name) {
    return System.getenv().getOrDefault("BENCH_" + name, "");
  }

  private static int getInt(String name) {
    return Integer.parseInt(getString(name));
  }
}
