/* A graph over a region as a mixed-integer program.
 *
 * Only the elements that the goals depend on, and that the ranges do not fix, are encoded. Every
 * execution in the region that stays within the fences is a solution. On INTEGER nodes the converse
 * holds too; REAL nodes may also take any value within their bands. */
#ifndef QV_MIP_ENCODING_H
#define QV_MIP_ENCODING_H

#include "ir/query.h"
#include "mip/curve.h"
#include "mip/program.h"

/* The point (source, output) lies on the chosen piece of the curve. */
struct qv_neuron {
    qv_id node; /* and element, of the graph */
    size_t index;
    int source, output;
    struct qv_mip_curve curve;
    struct qv_piece_choice choice;
};

/* The output equals the chosen member, and no member is larger. */
struct qv_maximum {
    struct qv_value output;
    struct qv_value *members;
    struct qv_piece_choice choice;
};

/* A box of an INTEGER node's values in which the property is known to hold. */
struct qv_exclusion {
    qv_id node;
    struct qv_box box;
};

struct qv_request {
    const struct qv_query *query;
    size_t goal_count;
    const struct qv_goal *goals; /* all their fences apply */
    size_t exclusion_count;
    const struct qv_exclusion *exclusions;

    /* Leave out the bands and keep clear of real thresholds. Solutions then replay, but having none
     * proves nothing. */
    bool inner;
    /* Also keep sums of whole inputs this many typical weights from their thresholds. */
    double clearance;
    bool every_input; /* the first columns are the inputs, needed or not */
};

struct qv_encoding {
    struct qv_arena arena;
    struct qv_request request;
    struct qv_program program;
    bool **needed;
    struct qv_value **values; /* of the needed and the fixed elements */
    size_t neuron_count, maximum_count;
    struct qv_neuron *neurons;
    struct qv_maximum *maxima;
    const char *refusal; /* why it could not be made */
};

struct qv_encoding_size {
    double sums, entries;
};

/* An estimate that takes little time. It stops counting soon after QV_MOST_ENTRIES. */
struct qv_encoding_size qv_encoding_size(const struct qv_request *request);

/* The caller releases the encoding even on failure. */
bool qv_encoding_make(struct qv_encoding *encoding, const struct qv_request *request);
void qv_encoding_release(struct qv_encoding *encoding);

/* False, with the refusal set, if the program is incomplete. */
bool qv_encoding_check(struct qv_encoding *encoding);

/* Sets the cost to one of the request's rows, or to a goal's largest row. A solution then reaches
 * the goal if its cost is at most 0. */
void qv_encoding_aim_row(struct qv_encoding *encoding, const struct qv_row *row);
void qv_encoding_aim(struct qv_encoding *encoding, const struct qv_goal *goal);

/* Demands that a solution reach one of the request's goals, and lie outside its exclusions. */
void qv_encoding_demand(struct qv_encoding *encoding);
void qv_encoding_exclude(struct qv_encoding *encoding);

/* Writes the inputs that a solution sets, and leaves the others. */
void qv_encoding_input(const struct qv_encoding *encoding, const double *solution, double *input);

/* Writes the inputs' and the neurons' integer columns as the graph's values set them, and NaN for
 * the others. */
void qv_encoding_solution(const struct qv_encoding *encoding, double *const *values,
                          double *solution);

/* A column as a sum of earlier ones, looking through sums of one. Points into the program. */
struct qv_column_sum {
    size_t count;
    const int *columns;
    const double *weights; /* each to be multiplied by `scale` */
    double scale;
    struct qv_range constant;
};

/* `column` must outlive the result. */
struct qv_column_sum qv_encoding_sum(const struct qv_program *program, const int *column);

bool qv_sum_reads_whole_inputs(const struct qv_program *program, struct qv_column_sum sum);

/* The steps of qv_encoding_make that have their own files. */
bool qv_encoding_mark(struct qv_encoding *encoding, struct qv_encoding_size *size);
struct qv_value qv_encoding_map(struct qv_encoding *encoding, qv_id id, size_t index);
struct qv_value qv_encoding_pool(struct qv_encoding *encoding, qv_id id, size_t index);

/* Room for the longest row of a sum. */
struct qv_row_scratch {
    uint32_t *columns;
    double *weights;
};

/* Ties the columns of a LOOP node to each other and to its source. */
void qv_encoding_loop(struct qv_encoding *encoding, qv_id id, struct qv_row_scratch scratch);

/* Whether a node is a sum that only a loop reads. It is written into the loop's own sums, so that
 * cuts see the inputs. */
bool qv_encoding_folds(const struct qv_graph *graph, qv_id id);

/* Adds a multiple of an element of an AFFINE node to the row being built. */
void qv_encoding_add_sum(struct qv_encoding *encoding, qv_id id, size_t index, double factor,
                         struct qv_row_scratch scratch);

/* A table of a value that lies in a range, as an element of a node. */
struct qv_value qv_encoding_curve(struct qv_encoding *encoding, qv_id id, size_t index,
                                  const struct qv_table *table, struct qv_value source,
                                  struct qv_range range);

/* Refuses a range that a solver cannot resolve. */
void qv_encoding_check_width(struct qv_encoding *encoding, struct qv_range range);

void qv_encoding_extend(struct qv_encoding *encoding);

/* An element's range, fences included, and its band. */
struct qv_range qv_encoding_range(const struct qv_encoding *encoding, qv_id id, size_t index);
double qv_encoding_band(const struct qv_encoding *encoding, qv_id id, size_t index);

/* Ends the row being built with a new column, from 0, for its sum give or take `band`. */
struct qv_value qv_encoding_define(struct qv_encoding *encoding, struct qv_range range, double band,
                                   bool whole);

/* Of a window's members, writes those that can be the largest, and returns how many. */
size_t qv_encoding_contenders(const struct qv_query *query, qv_id id, size_t index,
                              uint32_t *members);

#endif
