#include "verify/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

size_t qv_text_character(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    size_t length = *code >= 0xf8   ? 0
                    : *code >= 0xf0 ? 4
                    : *code >= 0xe0 ? 3
                    : *code >= 0xc0 ? 2
                                    : 0;
    *code &= 0x7fU >> length;
    for (size_t k = 1; k < length; k++) {
        if ((bytes[k] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[k] & 0x3fU);
    }
    return *code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code < 0xe000)
               ? 0
               : length;
}

char *qv_text_valid(const char *text)
{
    static const char replacement[] = "\xef\xbf\xbd";
    char *valid = malloc(strlen(text) * (sizeof replacement - 1) + 1);
    if (!valid)
        return NULL;
    char *end = valid;
    while (*text) {
        uint32_t code;
        size_t length = qv_text_character(text, &code);
        end =
            length ? mempcpy(end, text, length) : mempcpy(end, replacement, sizeof replacement - 1);
        text += length ? length : 1;
    }
    *end = 0;
    return valid;
}

size_t qv_text_distance(const char *name, const char *text)
{
    size_t length = strlen(name);
    size_t cost[QV_NAME_BYTES];
    assert(length < QV_NAME_BYTES);
    for (size_t i = 0; i <= length; i++)
        cost[i] = i;
    for (; *text; text++) {
        size_t diagonal = cost[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replace = diagonal + (name[i - 1] != *text);
            size_t insert = 1 + (cost[i] < cost[i - 1] ? cost[i] : cost[i - 1]);
            diagonal = cost[i];
            cost[i] = replace < insert ? replace : insert;
        }
    }
    return cost[length];
}
