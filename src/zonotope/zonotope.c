#include "zonotope/zonotope.h"

#include <string.h>

/* A side of the box below this share of all the radii is not worth a generator. */
#define TINY 0x1p-24

struct qv_zonotope qv_zonotope_new(struct qv_arena *arena, size_t dimensions, size_t shared,
                                   size_t room)
{
    struct qv_zonotope zonotope = {
        shared, qv_matrix_new(arena, dimensions, shared + room), QV_NEW(arena, double, dimensions),
        QV_NEW(arena, double, dimensions), QV_NEW(arena, double, dimensions)};
    zonotope.generators.columns = shared;
    return zonotope;
}

/* What lies beyond the generators is kept 0. */
void qv_zonotope_resize(struct qv_zonotope *zonotope, size_t count)
{
    struct qv_matrix *generators = &zonotope->generators;
    for (size_t i = 0; count < generators->columns && i < generators->rows; i++)
        memset(qv_matrix_row(generators, i) + count, 0,
               (generators->columns - count) * sizeof(double));
    generators->columns = count;
}

void qv_zonotope_copy(const struct qv_zonotope *from, struct qv_zonotope *to)
{
    size_t size = from->generators.rows;
    qv_zonotope_resize(to, from->generators.columns);
    for (size_t i = 0; i < size; i++)
        memcpy(qv_matrix_row(&to->generators, i), qv_matrix_row(&from->generators, i),
               from->generators.columns * sizeof(double));
    memcpy(to->centre, from->centre, size * sizeof *to->centre);
    memcpy(to->box, from->box, size * sizeof *to->box);
    memcpy(to->radius, from->radius, size * sizeof *to->radius);
}

void qv_zonotope_measure(struct qv_zonotope *zonotope)
{
    const struct qv_matrix *generators = &zonotope->generators;
    for (size_t i = 0; i < generators->rows; i++)
        zonotope->radius[i] = (qv_vector_length(qv_matrix_row(generators, i), generators->columns) +
                               zonotope->box[i]) *
                              (1 + qv_zonotope_noise(zonotope));
}

struct qv_range qv_zonotope_range(const struct qv_zonotope *zonotope, size_t dimension)
{
    double centre = zonotope->centre[dimension];
    double radius = zonotope->radius[dimension];
    if (!isfinite(centre) || !isfinite(radius))
        return QV_EVERYTHING;
    return (struct qv_range){qv_below(centre - radius), qv_above(centre + radius)};
}

static double size_of(const struct qv_zonotope *zonotope, size_t dimension)
{
    return fabs(zonotope->centre[dimension]) + zonotope->radius[dimension];
}

void qv_zonotope_unbox(struct qv_zonotope *zonotope)
{
    struct qv_matrix *generators = &zonotope->generators;
    double tiny = TINY * qv_vector_length(zonotope->radius, generators->rows);
    for (size_t i = 0; i < generators->rows && generators->columns < generators->stride; i++)
        if (zonotope->box[i] > tiny) {
            qv_matrix_row(generators, i)[generators->columns++] = zonotope->box[i];
            zonotope->box[i] = 0;
        }
}

void qv_zonotope_apply(const struct qv_zonotope_map *map, const struct qv_zonotope *from,
                       struct qv_zonotope *to)
{
    const struct qv_zonotope *offset = map->offset;
    size_t size = from->generators.rows;
    double noise = qv_zonotope_noise(from);
    qv_zonotope_resize(to, from->generators.columns);
    qv_matrix_multiply(&map->matrix, &from->generators, &to->generators);
    qv_matrix_apply(&map->matrix, from->centre, to->centre);
    for (size_t i = 0; i < to->generators.rows; i++) {
        const double *row = qv_matrix_row(&map->matrix, i);
        to->box[i] = FLT_MIN;
        for (size_t j = 0; j < size; j++)
            to->box[i] += fabs(row[j]) * from->box[j] +
                          (noise * fabs(row[j]) + 2 * map->error) * size_of(from, j);
        if (!offset)
            continue;
        qv_vector_add(qv_matrix_row(&to->generators, i), 1, qv_matrix_row(&offset->generators, i),
                      offset->shared);
        to->centre[i] += offset->centre[i];
        to->box[i] += offset->box[i] + noise * size_of(offset, i);
    }
    qv_zonotope_measure(to);
}

QV_VECTORISED static void scale(double *values, size_t count, double factor)
{
#pragma omp simd
    for (size_t k = 0; k < count; k++)
        values[k] *= factor;
}

/* The function less a line is convex, so it is greatest at an end and least there or at 0. */
static struct qv_range distance_from_line(struct qv_range range, double leak, double slope)
{
    const double points[] = {range.lower, qv_clamp(0, range.lower, range.upper), range.upper};
    struct qv_range distance = QV_NOTHING;
    for (size_t k = 0; k < 3; k++)
        distance = qv_range_cover(distance, ((points[k] < 0 ? leak : 1) - slope) * points[k]);
    return distance;
}

/* Takes a dimension onto its chord over a range, and returns how far the function lies from that.
 */
static double follow_chord(struct qv_zonotope *zonotope, size_t i, struct qv_range range,
                           double leak)
{
    if (range.lower >= 0)
        return 0;
    double slope =
        range.upper <= 0 ? leak : (range.upper - leak * range.lower) / (range.upper - range.lower);
    struct qv_range distance = distance_from_line(range, leak, slope);
    double error = 0x1p-49 * (fabs(slope) * size_of(zonotope, i) + qv_range_magnitude(distance));
    scale(qv_matrix_row(&zonotope->generators, i), zonotope->generators.columns, slope);
    zonotope->centre[i] = slope * zonotope->centre[i] + (distance.lower + distance.upper) / 2;
    zonotope->box[i] = fabs(slope) * zonotope->box[i] + error + FLT_MIN;
    return (distance.upper - distance.lower) / 2;
}

void qv_zonotope_rectify(struct qv_zonotope *zonotope, double leak)
{
    for (size_t i = 0; i < zonotope->generators.rows; i++) {
        double distance = follow_chord(zonotope, i, qv_zonotope_range(zonotope, i), leak);
        zonotope->box[i] += distance;
    }
    qv_zonotope_measure(zonotope);
}

void qv_zonotope_rectify_known(struct qv_zonotope *zonotope, const struct qv_range *known,
                               size_t first)
{
    for (size_t i = 0; i < zonotope->generators.rows; i++) {
        double distance = follow_chord(zonotope, i, known[i], 0);
        qv_matrix_row(&zonotope->generators, i)[first + i] += distance;
    }
    qv_zonotope_measure(zonotope);
}

void qv_zonotope_blend(struct qv_zonotope *zonotope, const struct qv_zonotope *other, double share)
{
    size_t count = other->generators.columns;
    for (size_t i = 0; i < zonotope->generators.rows; i++) {
        double *row = qv_matrix_row(&zonotope->generators, i);
        double error = 0x1p-49 * (size_of(zonotope, i) + size_of(other, i));
        scale(row, count, 1 - share);
        qv_vector_add(row, share, qv_matrix_row(&other->generators, i), count);
        zonotope->centre[i] = (1 - share) * zonotope->centre[i] + share * other->centre[i];
        zonotope->box[i] = (1 - share) * zonotope->box[i] + share * other->box[i] + error + FLT_MIN;
    }
    qv_zonotope_measure(zonotope);
}
