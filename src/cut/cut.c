#include "cut/cut.h"

#include <assert.h>

static void swap(struct qv_cut_item *a, struct qv_cut_item *b)
{
    struct qv_cut_item kept = *a;
    *a = *b;
    *b = kept;
}

/* Quickselect with a three-way partition, so that equal keys cost nothing more. */
double qv_cut_quantile(struct qv_cut_item *items, size_t count, double mass)
{
    assert(count > 0);
    for (;;) {
        double pivot = items[count / 2].key;
        size_t above = 0;
        size_t below = count;
        double mass_above = 0;
        double mass_equal = 0;
        for (size_t i = 0; i < below;) {
            if (items[i].key > pivot) {
                mass_above += items[i].mass;
                swap(&items[i++], &items[above++]);
            } else if (items[i].key < pivot) {
                swap(&items[i], &items[--below]);
            } else {
                mass_equal += items[i++].mass;
            }
        }
        if (above > 0 && mass_above >= mass) {
            count = above;
        } else if (below == count || mass_above + mass_equal >= mass) {
            return pivot;
        } else {
            mass -= mass_above + mass_equal;
            items += below;
            count -= below;
        }
    }
}

double qv_cut_value(const struct qv_cut_point *point, struct qv_cut cut)
{
    double value = 0;
    for (size_t i = 0; i < point->inputs; i++)
        value += cut.input[i] * point->x[i];
    for (size_t k = 0; k < point->pieces; k++)
        value += cut.piece[k] * point->z[k];
    return value;
}
