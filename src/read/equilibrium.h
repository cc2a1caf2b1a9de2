/* Equilibrium models as .npz: z = relu(W z + U x + bias_u), and the scores C z + bias_c. */
#ifndef QV_READ_EQUILIBRIUM_H
#define QV_READ_EQUILIBRIUM_H

#include "read/model.h"

/* Takes any zip archive, and says what is missing from one that is no such model. */
qv_model_reader qv_equilibrium_read;

#endif
