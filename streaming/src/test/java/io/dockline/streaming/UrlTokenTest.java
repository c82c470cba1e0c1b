package io.dockline.streaming;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.common.base.Ticker;
import io.dockline.streaming.client.RawHttpConnection;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class UrlTokenTest extends ServerTestBase {
  private static final StreamRequest REQUEST =
      new StreamRequest.PortForward("pod", List.of(), HOST_NAMESPACE, new Semaphore(0));

  private String createExecUrl() throws TooManyTokensException {
    return server.createExecUrl("c", PIPE_STDIO, new EchoCommand(0));
  }

  @Test
  void urlsAreAbsoluteAndContainTheirVerb() throws Exception {
    String pattern = "http://127\\.0\\.0\\.1:\\d+/%s/[\\w-]{24}";
    assertThat(createExecUrl()).matches(pattern.formatted("exec")).isNotEqualTo(createExecUrl());
    assertThat(server.createAttachUrl("c", PIPE_STDIO, new EchoCommand(0)))
        .matches(pattern.formatted("attach"));
    assertThat(server.createPortForwardUrl("p", List.of(), HOST_NAMESPACE))
        .matches(pattern.formatted("portforward"));
  }

  @Test
  void tokenIsSingleUse() throws Exception {
    String url = createExecUrl();
    assertThat(
            RawHttpConnection.sendSingleRequest(
                "POST", url + "?output=1", RawHttpConnection.getSpdyHeaders(V4)))
        .startsWith("HTTP/1.1 101");
    assertThat(
            RawHttpConnection.sendSingleRequest("POST", url, RawHttpConnection.getSpdyHeaders(V4)))
        .startsWith("HTTP/1.1 404");
  }

  @Test
  void rejectedRequestConsumesToken() throws Exception {
    assertTokenConsumedBy(400, "GET");
    assertTokenConsumedBy(405, "DELETE", RawHttpConnection.getSpdyHeaders(V4));
    assertTokenConsumedBy(400, "POST", "Connection: Upgrade", "Upgrade: SPDY/3.1");
    assertTokenConsumedBy(403, "POST", RawHttpConnection.getSpdyHeaders("v9.channel.k8s.io"));
    assertTokenConsumedBy(403, "GET", RawHttpConnection.getWebSocketHeaders("portforward.k8s.io"));
    assertTokenConsumedBy(400, "GET", "Connection: Upgrade", "Upgrade: websocket");
    assertTokenConsumedBy(431, "GET", "Long: " + "x".repeat(Limits.MAX_HTTP_HEADER_BYTES));
    String url = createExecUrl();
    assertThat(
            RawHttpConnection.sendSingleRequest(
                "POST", url.replace("/exec/", "/attach/"), RawHttpConnection.getSpdyHeaders(V4)))
        .startsWith("HTTP/1.1 404");
    assertThat(
            RawHttpConnection.sendSingleRequest("POST", url, RawHttpConnection.getSpdyHeaders(V4)))
        .startsWith("HTTP/1.1 404");
  }

  private void assertTokenConsumedBy(int status, String method, String... headers)
      throws Exception {
    String url = createExecUrl();
    assertThat(RawHttpConnection.sendSingleRequest(method, url, headers))
        .startsWith("HTTP/1.1 " + status);
    assertThat(
            RawHttpConnection.sendSingleRequest("POST", url, RawHttpConnection.getSpdyHeaders(V4)))
        .startsWith("HTTP/1.1 404");
  }

  @Test
  void unknownTokenIsNotFoundAndNotLogged() throws Exception {
    assertThat(
            RawHttpConnection.sendSingleRequest(
                "POST", createExecUrl() + "x", RawHttpConnection.getSpdyHeaders(V4)))
        .startsWith("HTTP/1.1 404");
    assertThat(getLog()).isEmpty();
  }

  @Test
  void negotiationSelectsFirstSupportedProtocolAcrossHeaders() throws Exception {
    String head =
        RawHttpConnection.sendSingleRequest(
            "POST",
            createExecUrl(),
            "connection: upgrade",
            "upgrade: spdy/3.1",
            "X-Stream-Protocol-Version: v9.channel.k8s.io",
            "X-Stream-Protocol-Version: v8.channel.k8s.io ,v3.channel.k8s.io, " + V4);
    assertThat(head).contains("X-Stream-Protocol-Version: v3.channel.k8s.io\r\n");
  }

  @Test
  void tokenStoreExpiresTokensAndEnforcesLimit() throws Exception {
    AtomicLong clock = new AtomicLong();
    Ticker ticker =
        new Ticker() {
          @Override
          public long read() {
            return clock.get();
          }
        };
    TokenStore tokens = new TokenStore(Limits.DEFAULT.tokenTtl(), ticker);
    String early = tokens.issueToken(REQUEST);
    String late = tokens.issueToken(REQUEST);
    for (int i = 2; i < Limits.MAX_TOKENS; i++) {
      tokens.issueToken(REQUEST);
    }
    assertThatThrownBy(() -> tokens.issueToken(REQUEST)).isInstanceOf(TooManyTokensException.class);
    clock.set(TimeUnit.SECONDS.toNanos(59));
    assertThat(tokens.consumeToken(early)).isSameAs(REQUEST);
    clock.set(TimeUnit.SECONDS.toNanos(60));
    assertThat(tokens.consumeToken(late)).isNull();
    assertThat(tokens.consumeToken(tokens.issueToken(REQUEST))).isSameAs(REQUEST);
  }
}
