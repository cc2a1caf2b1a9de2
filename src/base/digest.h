/* SHA-256 as hexadecimal text. */
#ifndef QV_BASE_DIGEST_H
#define QV_BASE_DIGEST_H

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <string.h>

/* Ends a digest, and writes its first `bytes` as twice as many digits and a zero. */
static inline void qv_digest_spell(struct sha256_ctx *context, size_t bytes, char *text)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(context, sizeof digest, digest);
    base16_encode_update(text, bytes, digest);
    text[2 * bytes] = 0;
}

/* Replaces a text by the digest of itself and some bytes. From "", that is the bytes' own. */
static inline void qv_digest_extend(char *text, const uint8_t *data, size_t size)
{
    struct sha256_ctx context;
    sha256_init(&context);
    sha256_update(&context, strlen(text), (const uint8_t *)text);
    sha256_update(&context, size, data);
    qv_digest_spell(&context, SHA256_DIGEST_SIZE, text);
}

#endif
