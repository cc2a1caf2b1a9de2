#include "support/graphs.h"

#include "read/qnn.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

static const struct qv_read_options plain = {.input_range = {-INFINITY, INFINITY}};

struct qv_model model_from_text(const char *text)
{
    struct qv_model model;
    struct qv_error error = {0};
    struct qv_bytes bytes = {(const uint8_t *)text, strlen(text)};
    cr_assert(qv_model_parse(bytes, &plain, &model, &error), "%s", error.message);
    return model;
}

struct qv_model model_from_file(const char *path)
{
    struct qv_model model;
    struct qv_error error = {0};
    cr_assert(qv_model_read(path, &plain, &model, &error), "%s", error.message);
    return model;
}

char *model_to_text(const struct qv_model *model)
{
    char *text;
    size_t size;
    struct qv_error error = {0};
    FILE *stream = open_memstream(&text, &size);
    cr_assert(qv_qnn_write(model, stream, &error), "%s", error.message);
    fclose(stream);
    return text;
}

size_t each_model(const char *pattern, void (*visit)(const char *path, struct qv_model *model))
{
    glob_t found;
    size_t count = 0;
    cr_assert_eq(glob(pattern, GLOB_BRACE, NULL, &found), 0, "nothing matches %s", pattern);
    for (size_t k = 0; k < found.gl_pathc; k++) {
        struct qv_model model;
        struct qv_error error = {0};
        if (!qv_model_read(found.gl_pathv[k], &plain, &model, &error))
            continue;
        visit(found.gl_pathv[k], &model);
        qv_model_release(&model);
        count++;
    }
    globfree(&found);
    return count;
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
    return size == 0 || (!a && !b) || (a && b && memcmp(a, b, size) == 0);
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

#define SAME(field) same_bytes(&a->field, &b->field, sizeof a->field)
#define SAME_ARRAY(field, count) same_bytes(a->field, b->field, (count) * sizeof *a->field)

static bool same_term(const struct qv_term *a, const struct qv_term *b, size_t size)
{
    size_t count = qv_term_weight_count(a, size);
    bool form = a->row_start ? SAME_ARRAY(row_start, size + 1) && SAME_ARRAY(column, count)
                             : !b->row_start && SAME(window) && SAME(groups) && SAME(filters);
    return form && SAME(source) && a->zero == b->zero && SAME(trained) && SAME_ARRAY(weight, count);
}

static bool same_sum(const struct qv_affine *a, const struct qv_affine *b, size_t size)
{
    bool same = SAME(term_count) && SAME(period) && SAME_ARRAY(bias, a->period) && SAME(bits) &&
                SAME(headroom) && SAME(band) && SAME(roundings) && SAME(mass);
    for (size_t k = 0; same && k < a->term_count; k++)
        same = same_term(&a->terms[k], &b->terms[k], size);
    return same;
}

static bool same_node(const struct qv_node *a, const struct qv_node *b)
{
    bool same = SAME(kind) && same_text(a->name, b->name) && SAME(size) && SAME(integer) &&
                SAME(scale) && a->zero == b->zero && a->range.lower == b->range.lower &&
                a->range.upper == b->range.upper && SAME(calibrated) &&
                (!a->calibrated || SAME(seen));
    if (!same || a->kind == QV_INPUT)
        return same;
    if (a->kind == QV_AFFINE)
        return same_sum(&a->affine, &b->affine, a->size);
    if (a->kind == QV_LOOP)
        return SAME(loop.source) && SAME_ARRAY(loop.weight, a->size * a->size);
    if (a->kind == QV_MAX)
        return SAME(pool.source) && SAME(pool.window);
    same = SAME(map.source) && SAME(map.period);
    for (size_t k = 0; same && k < a->map.period; k++)
        same = qv_table_same(&a->map.tables[k], &b->map.tables[k]);
    return same;
}

static bool same_port(const struct qv_port *a, const struct qv_port *b)
{
    return SAME(type) && SAME(shape.rank) && SAME_ARRAY(shape.axis, a->shape.rank) &&
           SAME(batched) && SAME(layout) && SAME(scale) && a->zero == b->zero;
}

static bool same_head(const struct qv_head *a, const struct qv_head *b)
{
    if (a->softmax == QV_SOFTMAX_NONE)
        return SAME(softmax);
    return SAME(softmax) && SAME(width) &&
           (a->softmax == QV_SOFTMAX_FLOAT ? SAME(beta) : SAME(multiplier) && SAME(exponent)) &&
           (a->after ? b->after && qv_table_same(a->after, b->after) : !b->after);
}

static bool same_array(const struct qv_array *a, const struct qv_array *b)
{
    return SAME(type) && SAME(shape) &&
           same_bytes(a->data, b->data, qv_shape_size(&a->shape) * qv_type_size(a->type));
}

static bool same_carried(const struct qv_model *a, const struct qv_model *b)
{
    bool same = SAME(note_count) && SAME(option_count) && same_array(&a->samples, &b->samples) &&
                same_array(&a->labels, &b->labels);
    for (size_t k = 0; same && k < a->note_count; k++)
        same = same_text(a->notes[k], b->notes[k]);
    for (size_t k = 0; same && k < a->option_count; k++)
        same = same_text(a->options[k].name, b->options[k].name) &&
               same_text(a->options[k].value, b->options[k].value);
    return same;
}

void check_round_trip(const struct qv_model *model)
{
    char *text = model_to_text(model);
    struct qv_model copy = model_from_text(text);
    const struct qv_graph *a = model->graph;
    const struct qv_graph *b = copy.graph;
    cr_assert(SAME(runtime) && SAME(count) && same_port(&a->input, &b->input) &&
              same_port(&a->output, &b->output) && same_head(&a->head, &b->head) &&
              same_carried(model, &copy));
    size_t n = 0;
    while (n < a->count && same_node(&a->nodes[n], &b->nodes[n]))
        n++;
    cr_assert_eq(n, a->count, "node %zu differs", n);
    qv_model_release(&copy);
    free(text);
}
