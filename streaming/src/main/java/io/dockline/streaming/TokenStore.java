package io.dockline.streaming;

import com.google.common.base.Ticker;
import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.Base64;
import org.jspecify.annotations.Nullable;

/** Maps single-use, expiring tokens to their requests. Thread-safe. */
final class TokenStore {
  private static final int TOKEN_BYTES = 18;

  /** Initialized with the first token, because loading the security providers is slow. */
  private static final class RandomHolder {
    static final SecureRandom RANDOM = new SecureRandom();
  }

  private final Cache<String, StreamRequest> requestsByToken;

  TokenStore(Duration tokenTtl, Ticker ticker) {
    requestsByToken = CacheBuilder.newBuilder().expireAfterWrite(tokenTtl).ticker(ticker).build();
  }

  /** At the limit this rejects {@code request}; evicting would invalidate another client's URL. */
  synchronized String issueToken(StreamRequest request) throws TooManyTokensException {
    requestsByToken.cleanUp();
    if (requestsByToken.size() >= Limits.MAX_TOKENS) {
      throw new TooManyTokensException(
          "the limit of %d unused streaming URLs is reached".formatted(Limits.MAX_TOKENS));
    }
    byte[] randomBytes = new byte[TOKEN_BYTES];
    RandomHolder.RANDOM.nextBytes(randomBytes);
    String token = Base64.getUrlEncoder().encodeToString(randomBytes);
    requestsByToken.put(token, request);
    return token;
  }

  /** Returns null if {@code token} is unknown, already used or expired. */
  @Nullable StreamRequest consumeToken(String token) {
    return requestsByToken.asMap().remove(token);
  }
}
