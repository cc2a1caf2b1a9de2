#include "cli/markup.h"

#include "cli/print.h"
#include "verify/text.h"

#include <assert.h>
#include <stdarg.h>
#include <string.h>

void qv_markup_text(FILE *stream, const char *text)
{
    while (*text) {
        uint32_t code;
        size_t length = qv_text_character(text, &code);
        if (!length || qv_print_unprintable(code) || code == 0xfffe || code == 0xffff)
            code = 0xfffd;
        if (code > '~' || strchr("<>&\"'", (int)code))
            fprintf(stream, "&#%u;", code);
        else
            fputc((int)code, stream);
        text += length ? length : 1;
    }
}

void qv_markup(FILE *stream, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%' || *++at == '%') {
            fputc(*at, stream);
        } else if (*at == 's') {
            qv_markup_text(stream, va_arg(arguments, const char *));
        } else if (strncmp(at, "zu", 2) == 0) {
            fprintf(stream, "%zu", va_arg(arguments, size_t));
            at++;
        } else {
            assert(strncmp(at, ".2f", 3) == 0);
            fprintf(stream, "%.2f", va_arg(arguments, double));
            at += 2;
        }
    }
    va_end(arguments);
}
