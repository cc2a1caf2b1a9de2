/* Text for people. */
#ifndef QV_CLI_PRINT_H
#define QV_CLI_PRINT_H

#include "verify/outputs.h"

#include <stdio.h>

/* Writes text of any origin so that a terminal only shows it: control characters and bytes that
 * are not UTF-8 appear as \xNN. Returns how many characters that makes. */
int qv_print_text(FILE *stream, const char *text);

/* Control characters, and the marks that reverse the direction of what follows. */
bool qv_print_unprintable(uint32_t code);

void qv_print_error(const struct qv_error *error);

/* Fails if anything written to the stream so far was lost. */
bool qv_print_flush(FILE *stream, const char *name, struct qv_error *error);

/* Whole numbers in full and others to `digits`; "-" for NaN. */
struct qv_numeral {
    char text[32];
};
struct qv_numeral qv_numeral(double number, int digits);

/* Such as "82.5%". */
struct qv_numeral qv_percent(size_t count, size_t total);

/* A count for each outcome, as "3 verified, 1 falsified" and so on. */
void qv_print_outcomes(FILE *stream, const size_t *outcomes);

/* What is checked and what is asked of it, as labelled lines. */
void qv_print_plan(FILE *stream, const struct qv_plan *plan, const struct qv_accuracy *accuracy);

/* Starts such a line. */
void qv_print_label(FILE *stream, const char *label);

#endif
