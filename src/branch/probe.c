/* How far each sum typically moves, which sets the scale of steps, prices and branching scores. */
#include "branch/search.h"
#include "slice/multiply.h"

#include <string.h>

/* Sends a random corner through the network with each neuron replaced by its chord. If there are
 * enough probes, each moves one input instead. */
static void send_probe(struct qv_search *search, size_t probe, struct qv_random *random)
{
    const struct qv_slice *slice = search->slice;
    float *value = search->relax.probes + probe * slice->count;
    uint64_t signs = 0;
    for (size_t v = 0; v < slice->inputs; v++) {
        signs = v % 64 ? signs >> 1 : qv_random_bits(random);
        float sign = (float)(2 * (int)(signs & 1) - 1);
        value[v] = search->swing[v] * (slice->inputs > QV_PROBES ? sign
                                       : v == probe              ? sqrtf(QV_PROBES)
                                                                 : 0);
    }
    for (size_t v = slice->inputs; v < slice->count; v += QV_FLOATS) {
        qv_vector sum = qv_multiply(&slice->forward, v, value);
        QV_AT(search->spread + v) += sum * sum / QV_PROBES;
        QV_AT(value + v) = sum * QV_AT(search->chord + v);
    }
}

void QV_KERNEL(qv_probe)(struct qv_search *search)
{
    const struct qv_slice *slice = search->slice;
    const struct qv_tiles *tiles = &slice->forward;
    struct qv_random random = {0};
    search->measured = NULL;
    search->probed_whole = search->inputs_whole;
    memset(search->spread, 0, slice->count * sizeof *search->spread);
    for (size_t v = 0; v < slice->inputs; v++)
        search->swing[v] = (search->box[1][v] - search->box[0][v]) / 2;
    for (size_t p = 0; p < QV_PROBES; p++)
        send_probe(search, p, &random);
    /* A value also moves between its hull's boundaries, independently of the others. */
    for (size_t v = slice->inputs; v < slice->count; v += QV_FLOATS) {
        qv_vector variance = {0};
        for (size_t k = tiles->start[v / QV_WIDTH]; k < tiles->start[v / QV_WIDTH + 1]; k++) {
            qv_vector weight = QV_AT(tiles->weight[k] + v % QV_WIDTH);
            float swing = search->swing[tiles->column[k]];
            variance += weight * weight * (swing * swing);
        }
        if (v >= slice->stage_start[2])
            variance += QV_AT(search->spread + v);
        QV_AT(search->spread + v) = qv_root(variance) + 1e-9F;
        QV_AT(search->swing + v) =
            QV_AT(search->spread + v) * qv_magnitude(QV_AT(search->chord + v));
    }
}
