package io.dockline.shim.docker;

import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.errorprone.annotations.CanIgnoreReturnValue;
import io.dockline.shim.docker.ContainerClient.Summary;
import io.dockline.shim.util.CriException;
import io.dockline.shim.util.CriException.Code;
import io.dockline.shim.util.RateLimitedLogger;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** The {@link ContainerClient} for Docker's HTTP API, and Docker's event stream. Thread-safe. */
public final class ContainerApi implements ContainerClient {
  private static final Map<String, List<String>> EVENT_FILTERS =
      Map.of(
          "type",
          List.of("container", "image", "daemon"),
          "event",
          List.of(
              "create start die oom update destroy pull tag untag delete import load reload"
                  .split(" ")));

  /** The second attempt keeps a transient failure from costing the fields that the list lacks. */
  private static final int MAX_INSPECT_ATTEMPTS = 2;

  record CreateResponse(String id, List<String> warnings) {}

  /** A list item with the fields that {@link Summary} omits to keep a full list cheap. */
  record DetailedSummary(
      String id, List<String> names, String state, long created, Map<String, String> labels) {}

  record UpdateResponse(List<String> warnings) {}

  record WaitResponse(@Nullable Integer statusCode) {}

  /** Docker created nothing, because the name is in use or the image is missing. */
  public static final class CreateRejectedException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    private final boolean nameConflict;

    public CreateRejectedException(CriException cause) {
      super(cause.getMessage(), cause);
      nameConflict = cause.code() == Code.FAILED_PRECONDITION;
    }

    public boolean isNameConflict() {
      return nameConflict;
    }
  }

  private final RateLimitedLogger logger =
      new RateLimitedLogger(LoggerFactory.getLogger(ContainerApi.class));
  private final AtomicBoolean mutationFailed = new AtomicBoolean();
  private final DockerClient client;

  public ContainerApi(DockerClient client) {
    this.client = client;
  }

  @Override
  public List<Summary> list() {
    return List.of(client.readJson(newListRequest(), Summary[].class));
  }

  private static DockerRequest newListRequest() {
    return DockerRequest.get("list", "/containers/json").addQueryParameter("all", true);
  }

  /** Whether a mutating request has failed since the last call. It may still have taken effect. */
  public boolean getAndClearMutationFailure() {
    return mutationFailed.getAndSet(false);
  }

  @Override
  public Optional<ContainerInspectResponse> inspect(String idOrName) {
    DockerRequest request = DockerRequest.get("inspect", path(idOrName, "/json"));
    for (int attempt = 1; ; attempt++) {
      try {
        return client
            .findJson(request, ContainerInspectResponse.class)
            .map(ContainerApi::requireComplete);
      } catch (CriException e) {
        if (e.code() != Code.INTERNAL) {
          throw e;
        }
        if (attempt == MAX_INSPECT_ATTEMPTS) {
          return Optional.of(inspectThroughList(idOrName).orElseThrow(() -> e));
        }
      }
    }
  }

  /** Jackson leaves a missing object null, whatever the record declares. */
  private static ContainerInspectResponse requireComplete(ContainerInspectResponse response) {
    if (response.id().isEmpty()
        || Stream.of(response.state(), response.config(), response.hostConfig())
            .anyMatch(Objects::isNull)
        || response.state().status().isEmpty()) {
      throw new CriException(
          Code.INTERNAL, "Docker's inspect response lacks Id, State, Config or HostConfig");
    }
    return response;
  }

  /**
   * Docker permanently fails to inspect a container whose layer it has lost, as after a power
   * failure. The list item of one that is not running is enough to tear the pod down.
   *
   * @see <a href="https://github.com/moby/moby/blob/v28.5.2/daemon/inspect.go">getInspectData</a>
   */
  private Optional<ContainerInspectResponse> inspectThroughList(String idOrName) {
    Map<String, List<String>> filters =
        idOrName.matches("\\p{XDigit}{64}")
            ? Map.of("id", List.of(idOrName))
            : Map.of("name", List.of("^/" + Pattern.quote(idOrName) + "$"));
    return Stream.of(client.readJson(newListRequest().addFilters(filters), DetailedSummary[].class))
        .filter(summary -> List.of("created", "exited", "dead").contains(summary.state()))
        .findFirst()
        .map(this::toInspectResponse);
  }

  private ContainerInspectResponse toInspectResponse(DetailedSummary summary) {
    ObjectNode json = DockerJson.MAPPER.createObjectNode();
    json.put("Id", summary.id())
        .put("Name", summary.names().isEmpty() ? "" : summary.names().getFirst());
    json.putObject("HostConfig");
    json.putObject("Config").putPOJO("Labels", summary.labels());
    ObjectNode state = json.putObject("State").put("Status", summary.state());
    if (!summary.state().equals("created")) {
      state.put("StartedAt", Instant.ofEpochSecond(summary.created()).toString());
      awaitExit(summary.id()).ifPresent(code -> state.put("ExitCode", code));
    }
    return DockerJson.MAPPER.convertValue(json, ContainerInspectResponse.class);
  }

  @Override
  public String create(String name, ContainerSpec spec) {
    DockerRequest request =
        DockerRequest.post("create", "/containers/create")
            .addQueryParameter("name", name)
            .setBody(spec);
    CreateResponse response;
    try {
      response = client.readJson(request, CreateResponse.class);
    } catch (CriException e) {
      if (e.code() == Code.FAILED_PRECONDITION || e.code() == Code.NOT_FOUND) {
        throw new CreateRejectedException(e);
      }
      mutationFailed.set(true);
      throw e;
    }
    if (response.id().isEmpty()) {
      throw new CriException(Code.INTERNAL, "Docker's create response lacks Id");
    }
    filterRelevantWarnings(response.warnings())
        .forEach(warning -> logger.warn("Docker warns: " + warning));
    return response.id();
  }

  @Override
  public void start(String id) {
    sendIgnoring(DockerRequest.post("start", path(id, "/start")));
  }

  @Override
  public boolean update(String id, Resources resources) {
    DockerRequest request = DockerRequest.post("update", path(id, "/update")).setBody(resources);
    return filterRelevantWarnings(client.readJson(request, UpdateResponse.class).warnings())
        .isEmpty();
  }

  /** Drops the warning about Docker's own networks, which dates from before CNI set ip_forward. */
  private static List<String> filterRelevantWarnings(List<String> warnings) {
    return warnings.stream()
        .filter(warning -> !warning.startsWith("IPv4 forwarding is disabled"))
        .toList();
  }

  @Override
  public void stop(String id, long timeoutSeconds) {
    DockerRequest request =
        DockerRequest.post("stop", path(id, "/stop")).addQueryParameter("t", timeoutSeconds);
    sendIgnoring(request.extendTimeout(Duration.ofSeconds(timeoutSeconds)), Code.NOT_FOUND);
  }

  @Override
  public void kill(String id) {
    sendIgnoring(
        DockerRequest.post("kill", path(id, "/kill")), Code.NOT_FOUND, Code.FAILED_PRECONDITION);
  }

  @CanIgnoreReturnValue
  @Override
  public Optional<Integer> awaitExit(String id) {
    return client
        .findJson(DockerRequest.post("wait", path(id, "/wait")), WaitResponse.class)
        .map(WaitResponse::statusCode);
  }

  @Override
  public void remove(String id) {
    DockerRequest request =
        DockerRequest.delete("remove", path(id, ""))
            .addQueryParameter("force", true)
            .addQueryParameter("v", true);
    try {
      sendIgnoring(request, Code.NOT_FOUND);
    } catch (CriException e) {
      if (e.code() != Code.FAILED_PRECONDITION) {
        throw e;
      }
      // Another removal is in progress, possibly one that dockline sent before a restart.
      sendIgnoring(
          DockerRequest.post("wait", path(id, "/wait")).addQueryParameter("condition", "removed"),
          Code.NOT_FOUND);
      if (inspect(id).isPresent()) {
        throw e;
      }
    }
  }

  /** Delivers events until the stream ends or the thread is interrupted. */
  public void streamEvents(Runnable onSubscribed, Consumer<DockerEvent> listener) {
    client.read(
        DockerRequest.get("events", "/events").addFilters(EVENT_FILTERS),
        (response, watchdog) -> {
          watchdog.suspend();
          onSubscribed.run();
          MappingIterator<DockerEvent> events =
              DockerJson.MAPPER.readerFor(DockerEvent.class).readValues(response.getBody());
          while (events.hasNextValue()) {
            listener.accept(events.nextValue());
          }
          return true;
        });
  }

  private void sendIgnoring(DockerRequest request, Code... ignoredCodes) {
    try {
      client.send(request);
    } catch (CriException e) {
      if (!List.of(ignoredCodes).contains(e.code())) {
        mutationFailed.set(true);
        throw e;
      }
    }
  }

  static String path(String id, String action) {
    return "/containers/" + id + action;
  }
}
