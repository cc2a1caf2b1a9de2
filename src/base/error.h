/* Failures travel as a message for the user, apart from any verdict. */
#ifndef QV_BASE_ERROR_H
#define QV_BASE_ERROR_H

#include <stdbool.h>

#define QV_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

enum qv_fault { QV_FAULT_NONE, QV_FAULT_INPUT, QV_FAULT_INTERNAL };

struct qv_error {
    enum qv_fault fault;
    char message[2048];
};

/* Keeps the first failure: later ones are its consequences. */
void qv_error_set(struct qv_error *error, enum qv_fault fault, const char *format, ...)
    QV_PRINTF(3);

/* Puts "place: " before the message, as the failure travels outward. */
void qv_error_locate(struct qv_error *error, const char *format, ...) QV_PRINTF(2);

static inline bool qv_false(void)
{
    return false;
}

/* These record a failure and are false, for `return qv_fail(error, ...)`. */
#define qv_fail(error, ...) (qv_error_set(error, QV_FAULT_INPUT, __VA_ARGS__), qv_false())
#define qv_fail_internal(error, ...) \
    (qv_error_set(error, QV_FAULT_INTERNAL, __VA_ARGS__), qv_false())
#define qv_fail_memory(error) qv_fail_internal(error, "out of memory")
#define qv_fail_in(error, ...) (qv_error_locate(error, __VA_ARGS__), qv_false())

#endif
