package io.dockline.shim.docker;

import com.fasterxml.jackson.annotation.JsonProperty;

/**
 * An item of Docker's event stream. Docker drops the events of a slow subscriber without notice, so
 * an event only prompts an inspect.
 *
 * @see <a
 *     href="https://github.com/moby/moby/blob/docker-v29.7.2/daemon/events/events.go">events.go</a>
 */
public record DockerEvent(
    String type, String action, Actor actor, @JsonProperty("timeNano") long timeNano) {
  /** The container or image that the event is about. */
  public record Actor(@JsonProperty("ID") String id, Attributes attributes) {}

  /** The attributes that dockline reads. {@code exitCode} is set in a {@code die} event. */
  public record Attributes(
      @JsonProperty("name") String name, @JsonProperty("exitCode") String exitCode) {}
}
