/* Models as text, and graphs compared. */
#ifndef TESTS_SUPPORT_GRAPHS_H
#define TESTS_SUPPORT_GRAPHS_H

#include "read/model.h"

/* These fail the test if the model is refused. */
struct qv_model model_from_text(const char *text);
struct qv_model model_from_file(const char *path);

/* The caller frees it. */
char *model_to_text(const struct qv_model *model);

/* Fails the test unless writing the model and reading it gives every field back exactly. */
void check_round_trip(const struct qv_model *model);

/* Calls a function with each model that matches a pattern and can be read. Returns how many. */
size_t each_model(const char *pattern, void (*visit)(const char *path, struct qv_model *model));

#endif
