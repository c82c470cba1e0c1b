package io.dockline.streaming;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.channel.ChannelFutureListener;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelPipeline;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.handler.codec.TooLongFrameException;
import io.netty.handler.codec.http.HttpDecoderConfig;
import io.netty.handler.codec.http.HttpObject;
import io.netty.handler.codec.http.HttpRequest;
import io.netty.handler.codec.http.HttpRequestDecoder;
import io.netty.handler.codec.http.HttpResponseEncoder;
import io.netty.handler.codec.http.HttpResponseStatus;
import io.netty.handler.codec.http.LastHttpContent;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Reads the HTTP request of a connection, then installs a {@link Transport} or closes it. */
@SuppressWarnings("FutureReturnValueIgnored")
final class HandshakeHandler extends SimpleChannelInboundHandler<HttpObject> {
  private static final Logger LOG = LoggerFactory.getLogger(HandshakeHandler.class);
  private static final Pattern REQUEST_TARGET =
      Pattern.compile("(?:http://[^/]*)?/([a-z]+)/([\\w-]+)/?(?:\\?.*)?");

  private final TokenStore tokens;
  private final Limits limits;
  private final AtomicInteger sessionCount;
  private @Nullable Future<?> upgradeTimer;
  private @Nullable HttpRequest httpRequest;
  private @Nullable StreamRequest request;
  private boolean responded;

  private HandshakeHandler(TokenStore tokens, Limits limits, AtomicInteger sessionCount) {
    this.tokens = tokens;
    this.limits = limits;
    this.sessionCount = sessionCount;
  }

  static void addToPipeline(
      ChannelPipeline pipeline, TokenStore tokens, Limits limits, AtomicInteger sessionCount) {
    HttpDecoderConfig config =
        new HttpDecoderConfig()
            .setMaxInitialLineLength(Limits.MAX_REQUEST_LINE_BYTES)
            .setMaxHeaderSize(Limits.MAX_HTTP_HEADER_BYTES);
    pipeline.addLast(
        new HttpResponseEncoder(),
        new HttpRequestDecoder(config),
        new HandshakeHandler(tokens, limits, sessionCount));
  }

  @Override
  public void handlerAdded(ChannelHandlerContext ctx) {
    upgradeTimer =
        ctx.executor()
            .schedule(() -> ctx.close(), limits.setupTimeout().toMillis(), TimeUnit.MILLISECONDS);
  }

  @Override
  public void handlerRemoved(ChannelHandlerContext ctx) {
    if (upgradeTimer != null) {
      upgradeTimer.cancel(false);
    }
  }

  @Override
  protected void channelRead0(ChannelHandlerContext ctx, HttpObject message) {
    if (responded) {
      return;
    }
    if (message instanceof HttpRequest head) {
      httpRequest = head;
      request = consumeToken(head.uri());
    }
    if (message.decoderResult().isFailure()) {
      sendResponse(
          ctx,
          message.decoderResult().cause() instanceof TooLongFrameException
              ? UpgradeResult.reject(
                  HttpResponseStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
                  "the request line exceeds %d bytes, or the headers exceed %d bytes"
                      .formatted(Limits.MAX_REQUEST_LINE_BYTES, Limits.MAX_HTTP_HEADER_BYTES))
              : UpgradeResult.reject(
                  HttpResponseStatus.BAD_REQUEST, "the request is not valid HTTP"));
    } else if (request == null || httpRequest == null) {
      sendResponse(
          ctx,
          UpgradeResult.reject(
              HttpResponseStatus.NOT_FOUND, "unknown, already used or expired URL"));
    } else if (message instanceof LastHttpContent) {
      sendResponse(ctx, UpgradeResult.negotiate(httpRequest, request));
    }
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
    LOG.debug("a streaming connection failed before its upgrade", cause);
    ctx.close();
  }

  private @Nullable StreamRequest consumeToken(String uri) {
    Matcher target = REQUEST_TARGET.matcher(uri);
    if (!target.matches()) {
      return null;
    }
    StreamRequest tokenRequest = tokens.consumeToken(target.group(2));
    return tokenRequest != null && tokenRequest.verb().equals(target.group(1))
        ? tokenRequest
        : null;
  }

  private void sendResponse(ChannelHandlerContext ctx, UpgradeResult upgrade) {
    responded = true;
    Protocol protocol = upgrade.protocol();
    if (protocol == null || request == null) {
      // Any local user can connect, so only requests with a valid token are logged.
      if (request != null) {
        String reason = upgrade.response().content().toString(UTF_8).strip();
        LOG.warn("{} {}: rejected the client: {}", request.verb(), request.subject(), reason);
      }
      ctx.writeAndFlush(upgrade.response()).addListener(ChannelFutureListener.CLOSE);
      return;
    }
    sessionCount.incrementAndGet();
    ctx.channel().closeFuture().addListener(_ -> sessionCount.decrementAndGet());
    ctx.writeAndFlush(upgrade.response());
    ChannelPipeline pipeline = ctx.pipeline();
    if (!ctx.channel().isActive()) {
      return;
    }
    pipeline.remove(HttpResponseEncoder.class);
    Transport.addToPipeline(pipeline, request, protocol, limits);
    pipeline.remove(this);
    // Last, because its removal forwards the bytes that followed the request.
    pipeline.remove(HttpRequestDecoder.class);
  }
}
