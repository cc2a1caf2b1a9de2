/* Results as JSON. docs/results.md defines the records. The functions give a new reference, or NULL
 * if memory runs out. */
#ifndef QV_VERIFY_RECORD_H
#define QV_VERIFY_RECORD_H

#include "verify/batch.h"
#include "verify/outputs.h"

#include <jansson.h>

enum { QV_RECORD_FORMAT = 1 };

json_t *qv_record_run(const struct qv_plan *plan, const char *command,
                      const struct qv_accuracy *accuracy);

/* `counterexample` is the path of its file, or NULL. */
json_t *qv_record_query(const struct qv_plan *plan, const struct qv_result *result,
                        const char *counterexample);

/* Adds optimize's points to a query's record. `payload` came with the result, and may be NULL. */
json_t *qv_record_with_points(json_t *record, const struct qv_plan *plan,
                              const struct qv_result *result, const double *payload);

json_t *qv_record_summary(const struct qv_tally *tally);

/* An integer if it is whole, and null if it is not finite. */
json_t *qv_record_number(double number);

/* Null for NULL. Any bytes will do. */
json_t *qv_record_text(const char *text);

json_t *qv_record_range(struct qv_range range);

/* Adds a field. Uses up the value, and on failure the record too. */
json_t *qv_record_with(json_t *record, const char *key, json_t *value);

/* Uses up a record, which may be NULL, and gives its line without the end. The caller frees it. */
char *qv_record_line(json_t *record);

#endif
