/* Inputs as pictures, where they are images. */
#ifndef QV_CLI_PICTURE_H
#define QV_CLI_PICTURE_H

#include "verify/plan.h"

struct qv_picture {
    size_t height, width, channels;
    bool planar; /* one channel after another */
};

/* False if the model's input is no image. */
bool qv_picture_find(const struct qv_plan *plan, struct qv_picture *picture);

/* A uint8 image with the channels last. Its data is NULL if memory runs out. */
struct qv_array qv_picture_draw(const struct qv_plan *plan, const struct qv_picture *picture,
                                const double *input, struct qv_arena *arena);

#endif
