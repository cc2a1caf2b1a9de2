/* HTML, SVG and XML in which text of any origin stays text. */
#ifndef QV_CLI_MARKUP_H
#define QV_CLI_MARKUP_H

#include "base/error.h"

#include <stdio.h>

/* For an element's content or a quoted attribute. What a page could not show, or XML does not
 * allow, becomes U+FFFD. */
void qv_markup_text(FILE *stream, const char *text);

/* As fprintf, but each %s goes through qv_markup_text. Its other conversions are %zu, %.2f and %%.
 */
void qv_markup(FILE *stream, const char *format, ...) QV_PRINTF(2);

#endif
