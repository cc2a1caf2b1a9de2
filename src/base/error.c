#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void qv_error_set(struct qv_error *error, enum qv_fault fault, const char *format, ...)
{
    if (error->fault != QV_FAULT_NONE)
        return;
    error->fault = fault;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void qv_error_locate(struct qv_error *error, const char *format, ...)
{
    struct qv_error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message / 2, format, arguments);
    va_end(arguments);
    size_t used = strlen(error->message);
    size_t room = sizeof error->message - used;
    snprintf(error->message + used, room, ": %.*s", (int)room - 3, inner.message);
}
