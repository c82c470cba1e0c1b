package io.dockline.shim.metrics;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.dockline.shim.persistence.StateDirectory;
import io.dockline.shim.state.StateStore;
import io.prometheus.metrics.expositionformats.PrometheusTextFormatWriter;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class MetricsTest {
  @Test
  void scrapeReportsLogLagAndGapCount(@TempDir Path root) throws IOException {
    Metrics metrics = new Metrics();
    try (StateDirectory directory = StateDirectory.open(root)) {
      metrics.registerGauges(new StateStore(directory), () -> 4096);
    }
    metrics.recordLogGap();
    metrics.recordLogGap();

    ByteArrayOutputStream text = new ByteArrayOutputStream();
    PrometheusTextFormatWriter.create().write(text, metrics.getRegistry().scrape());

    assertThat(text.toString(UTF_8).lines())
        .contains("dockline_log_lag_bytes 4096.0", "dockline_log_gaps_total 2.0");
  }
}
