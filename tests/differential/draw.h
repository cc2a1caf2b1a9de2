/* The trials of a seed. */
#ifndef TESTS_DIFFERENTIAL_DRAW_H
#define TESTS_DIFFERENTIAL_DRAW_H

#include "differential/trial.h"

#include <stdint.h>

/* One network, with a property that just holds and then one that just breaks, each with random
 * options. Returns how many trials there are: 0 if the seed gives no valid network. */
enum { TRIALS_OF_A_SEED = 2 };
int draw_trials(uint64_t seed, struct trial trials[TRIALS_OF_A_SEED]);

#endif
