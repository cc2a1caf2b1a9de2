/* Text from users and their files, which may hold any bytes. */
#ifndef QV_VERIFY_TEXT_H
#define QV_VERIFY_TEXT_H

#include <stddef.h>
#include <stdint.h>

/* Decodes the UTF-8 character that starts a text and gives its length, or 0 if it is not valid. */
size_t qv_text_character(const char *text, uint32_t *code);

/* A copy with U+FFFD for each byte that is not UTF-8, which the caller frees; or NULL. */
char *qv_text_valid(const char *text);

/* Levenshtein's distance of any text from a name that fits QV_NAME_BYTES. */
enum { QV_NAME_BYTES = 32 };
size_t qv_text_distance(const char *name, const char *text);

#endif
