#ifndef QV_READ_WORD_H
#define QV_READ_WORD_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Whether a text is one of some words joined by '|', without regard to case. */
static inline bool qv_word_among(const char *text, size_t length, const char *words)
{
    for (;; words++) {
        size_t own = strcspn(words, "|");
        if (own == length && strncasecmp(words, text, length) == 0)
            return true;
        words += own;
        if (!*words)
            return false;
    }
}

#endif
