/* A trial that has been read by the product's own front end, and its true answer. Engines are then
 * asked in turn, and all that they claim is compared with the truth. */
#ifndef TESTS_DIFFERENTIAL_BENCH_H
#define TESTS_DIFFERENTIAL_BENCH_H

#include "differential/trial.h"
#include "differential/truth.h"
#include "verify/result.h"

struct bench;

/* NULL, with the error set, if the product refuses the trial. The trial must outlive the bench. */
struct bench *bench_new(const struct trial *trial, struct qv_error *error);
void bench_free(struct bench *bench);

const struct truth *bench_truth(const struct bench *bench);

/* Decides the query with a value of --engine, or with the trial's own if that is NULL. False, with
 * the first wrong claim in `fault`, if the truth contradicts the result. */
bool bench_ask(struct bench *bench, const char *engines, double seconds, enum qv_outcome *outcome,
               struct qv_error *fault);

/* Follows the worst input through the steps of the engines; see differential/traps.h. */
bool bench_trap(struct bench *bench, double seconds, uint64_t *tried, struct qv_error *fault);

/* If the property breaks, has each engine that records proofs forge one; see
 * differential/forgery.h. */
bool bench_forge(struct bench *bench, double seconds, uint64_t *forged, struct qv_error *fault);

/* Why the checker rejected the last query's proof, or NULL. */
const char *bench_rejection(const struct bench *bench);

/* All three, with the trial's own engines. */
bool bench_repeat(struct bench *bench, double seconds, enum qv_outcome *outcome,
                  struct qv_error *fault);

/* The same for the trial in a file, which is a fault if it cannot be read. One that names no engine
 * is put to them all. */
bool bench_replay(const char *path, double seconds, enum qv_outcome *outcome,
                  struct qv_error *fault);

/* The contestants are the engines of the product's table, then auto, then two engines in a row. */
size_t contestant_count(void);
const char *contestant_name(size_t position);

enum { ENGINES_BYTES = 64 };
void contestant_engines(size_t position, uint64_t seed, char engines[ENGINES_BYTES]);

#endif
