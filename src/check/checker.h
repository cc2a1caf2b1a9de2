/* The state of the checker within one proof.
 *
 * Call an input bad if it breaks the property or overflows a sum. Everything here holds for every
 * bad input of the region that meets the assumptions of the open blocks, however its float sums
 * round. A variable x is held as X = x * 2^scale, and its range has whole ends.
 *
 * Functions named qv_guess_* choose multipliers. They may use floating point and need no audit. */
#ifndef QV_CHECK_CHECKER_H
#define QV_CHECK_CHECKER_H

#include "check/cursor.h"
#include "check/fixed.h"
#include "ir/property.h"
#include "proof/format.h"

enum qv_role {
    QV_ROLE_UNUSED,
    QV_ROLE_INPUT,
    QV_ROLE_SUM,
    QV_ROLE_NEURON,
    QV_ROLE_PEAK,
};

/* Weights on neighbouring variables. */
struct qv_weight_run {
    uint32_t first, length;
    const int32_t *weight;
};

struct qv_vertex {
    int64_t x, y;
};

/* The lower (0) or upper (1) boundary of the convex hull of a neuron's points. */
struct qv_boundary {
    uint64_t stamp; /* of the source when this was drawn */
    size_t count, capacity;
    struct qv_vertex *vertex;
};

/* What a block may change of a variable, beside its range. */
struct qv_standing {
    enum qv_role role;
    uint64_t stamp; /* differs for each range that it has had */
    /* Picks the pieces of a table where the grid cannot: x >= fence.lower, and x is below the next
     * double after fence.upper. */
    struct qv_range fence;
    qv_wide band; /* of a sum */
};

struct qv_check_variable {
    struct qv_standing now;
    qv_id node;
    int scale;
    bool integer;

    /* A sum: |X * 2^shift - weights * X of its runs - bias| <= band. */
    int shift;
    uint32_t run_count;
    int64_t widest;  /* at least the weights on any one variable, in magnitude */
    int64_t readers; /* if not 0, at least the rows of its node that read any one variable */
    const struct qv_weight_run *runs;
    qv_wide bias;

    /* A neuron: table(source). */
    uint32_t source;
    const struct qv_table *table;
    struct qv_neuron_notes *notes;
};

struct qv_neuron_notes {
    struct qv_boundary boundary[2];
    uint64_t slopes_given; /* equals the checker's while `slope` is in force */
    double slope[2];
    uint64_t middle_drawn; /* the source's stamp when `middle` took the place of those */
    double middle[2];
    int64_t knee_weight, knee; /* in the bound under way */

    uint64_t held; /* equals the held bound's if that has the term g * Y - q * X >= least */
    int64_t g, q;
    qv_wide least;
    uint64_t passes; /* equals the held bound's stamp while `pass` is in force */
    double pass[3];
};

struct qv_check_node {
    uint32_t first, values;    /* variables: of its helpers, and of its elements */
    uint64_t changed, stepped; /* when one of its ranges last changed, and followed its sources' */
    bool rounded_weights;
    struct qv_check_loop *loop; /* of a LOOP node */
};

/* The sum of the terms and the constant is at most 0. */
struct qv_fact {
    size_t count;
    struct qv_fact_term {
        uint32_t variable;
        double weight;
    } * terms;
    double constant;
};

/* Every input that breaks the property meets all rows of some goal. */
struct qv_check_goal {
    size_t count;
    struct qv_fact *rows;
    size_t closed; /* 0, or one more than the depth of the block that closed it */
};

/* A linear form on its way back to the inputs:
 *     2^unit * objective >= total + sum of coefficient * X + sum over neurons of their terms. */
struct qv_ledger {
    int unit;
    qv_wide total;
    qv_wide load; /* bounds what rows have added to any one coefficient */
    bool spoilt;  /* something would have overflowed */
    int64_t *coefficient;
    int64_t *passed; /* what a neuron or a maximum is to pass on, as the certificate says */
    uint64_t *live;  /* a bit for each variable that has either */
    size_t top;      /* no later word has one */
};

/* The last bound on facts alone, for the steps that build on it. */
struct qv_held_bound {
    uint64_t stamp; /* 0 if there is none */
    int unit;
    qv_wide total;
    /* The bits that a step on top of it drops from its coefficients. Each then leaves out less than
     * its variable once. */
    int dropped;
    int64_t *input;       /* coefficients */
    qv_wide *input_least; /* of the terms of each 64 inputs */
};

struct qv_check_factors {
    size_t count;
    struct qv_check_factor {
        uint32_t of;
        float value;
    } * at;
};

struct qv_checker {
    struct qv_arena arena;
    struct qv_error *error;
    struct qv_cursor cursor;
    const struct qv_graph *graph;
    const struct qv_property *property;

    size_t count, inputs; /* variables */
    struct qv_check_variable *variables;
    int64_t *lower, *upper;
    struct qv_check_node *nodes;
    qv_id reached; /* nodes that have been laid out */
    uint64_t clock;

    bool refuted; /* there is no such input */
    size_t depth; /* open blocks, beside the outermost */
    size_t trail_size, trail_capacity;
    struct qv_trail_entry *trail;

    bool has_goals; /* they are derived when they are first needed */
    size_t goal_count;
    struct qv_check_goal *goals;
    struct qv_check_goal *goal; /* whose rows are assumed, or NULL */
    struct qv_fact meeting;     /* has no terms if there is none */

    struct qv_ledger ledger;
    struct qv_held_bound held;
    int headroom; /* a guess at the bits by which coefficients grow */
    uint64_t slopes_given;

    /* Scratch. */
    struct qv_check_factors facts, multipliers;
    size_t vertex_capacity;
    struct qv_vertex *vertices;
    uint32_t *members;
    int64_t *shares, *spare;
    float *tilt;
    double *values;
    struct qv_rationals *pool;
};

/* Rejects the certificate. False. */
#define qv_reject(checker, ...) qv_fail((checker)->error, __VA_ARGS__)

/* Whether the step that has just been read is to be taken. */
static inline bool qv_check_active(const struct qv_checker *checker)
{
    return !checker->refuted && !checker->cursor.fault && !checker->error->fault;
}

static inline uint32_t qv_check_element(const struct qv_checker *checker, qv_id node, size_t index)
{
    return checker->nodes[node].values + (uint32_t)index;
}

static inline bool qv_check_fixed(const struct qv_checker *checker, uint32_t v)
{
    return checker->lower[v] == checker->upper[v];
}

/* The least of factor * X. */
static inline qv_wide qv_check_least(const struct qv_checker *checker, uint32_t v, int64_t factor)
{
    int64_t width = checker->upper[v] - checker->lower[v];
    return (qv_wide)factor * (checker->lower[v] + (width & factor >> 63));
}

/* A variable's range in its own units, which doubles hold exactly. */
static inline struct qv_range qv_check_range(const struct qv_checker *checker, uint32_t v)
{
    double unit = qv_two_to(-checker->variables[v].scale);
    return (struct qv_range){(double)checker->lower[v] * unit, (double)checker->upper[v] * unit};
}

/* state.c. Release the checker even on failure. */
bool qv_checker_init(struct qv_checker *checker, const struct qv_graph *graph, struct qv_box region,
                     const struct qv_property *property, struct qv_error *error);
void qv_checker_release(struct qv_checker *checker);
/* Notes a variable as it is, for the end of the block, and gives it a new stamp. */
void qv_check_save(struct qv_checker *checker, uint32_t v);
void qv_check_narrow(struct qv_checker *checker, uint32_t v, qv_wide lower, qv_wide upper);
void qv_check_fence(struct qv_checker *checker, uint32_t v, struct qv_range fence);
/* Assumes x < threshold if `below`, and else x >= threshold. */
void qv_check_assume(struct qv_checker *checker, uint32_t v, bool below, double threshold);
/* Opens a block, and gives the mark with which to undo it. */
size_t qv_check_open(struct qv_checker *checker);
void qv_check_undo(struct qv_checker *checker, size_t mark);

/* layout.c: gives the next node its variables and their first ranges. */
bool qv_check_lay_node(struct qv_checker *checker);

/* interval.c */
struct qv_row_sums {
    qv_wide lower, upper; /* of the products and the bias */
    qv_wide mass;         /* their magnitudes */
    qv_wide band;
};
/* `precision` is the row's scale plus its shift. */
struct qv_row_sums qv_check_sum_row(const struct qv_checker *checker, uint32_t v, int precision);
void qv_check_step(struct qv_checker *checker, uint32_t v);
/* Lays out the nodes up to `last` that are new, and narrows those whose sources have changed. */
bool qv_check_propagate(struct qv_checker *checker, qv_id last);
/* Lays out the nodes up to that of a variable, and rejects one that is not in use. */
bool qv_check_reach(struct qv_checker *checker, uint32_t v);
bool qv_check_no_overflow(const struct qv_checker *checker);

/* neuron.c. Every point of a neuron lies between the lower and the upper line of some segment. */
struct qv_segment {
    int64_t x[2];
    int64_t y[2][2]; /* [side][end] */
};
struct qv_walk {
    struct qv_checker *checker;
    const struct qv_check_variable *neuron, *source;
    int64_t lower, upper; /* of the source */
    size_t first, last;   /* pieces */
    size_t count;         /* of segments: one per piece, unless one stands for all inner pieces */
};
struct qv_walk qv_walk_over(struct qv_checker *checker, uint32_t v);
/* False for an empty one. */
bool qv_walk_segment(const struct qv_walk *walk, size_t position, struct qv_segment *segment);
/* Drops the source's values beyond this x of a segment. */
void qv_walk_cut(const struct qv_walk *walk, size_t position, int end, int64_t x);
const struct qv_boundary *qv_neuron_boundary(struct qv_checker *checker, uint32_t v, int side);
/* At most g * Y - q * X. */
qv_wide qv_neuron_least(struct qv_checker *checker, uint32_t v, int64_t g, int64_t q);
/* Narrows the sources below a neuron to what gives a value in its range. */
void qv_neuron_sink(struct qv_checker *checker, uint32_t v);

/* peak.c */
size_t qv_peak_members(struct qv_checker *checker, uint32_t v);
void qv_peak_substitute(struct qv_checker *checker, uint32_t v, int64_t g, bool lines);
bool qv_step_chain(struct qv_checker *checker);

/* ledger.c */
enum qv_ledger_mode {
    QV_LEDGER_LINES = 1,      /* neurons pass on what their lines say */
    QV_LEDGER_HOLD = 2,       /* the result becomes the held bound */
    QV_LEDGER_ON_TOP = 4,     /* the form is added to the held bound */
    QV_LEDGER_ONLY_LINES = 8, /* nothing else is passed on; needed for a `stop` */
};
void qv_ledger_start(struct qv_checker *checker, int unit);
/* Makes room for coefficients to move by `amount`. False, and spoils the ledger, without it. */
bool qv_ledger_charge(struct qv_ledger *ledger, qv_wide amount);
/* Moves one coefficient, or else spoils the ledger. */
bool qv_ledger_move(struct qv_ledger *ledger, int64_t *coefficient, qv_wide amount);
void qv_ledger_add(struct qv_ledger *ledger, qv_wide amount);
void qv_ledger_mark(struct qv_ledger *ledger, uint32_t first, uint32_t length);
void qv_ledger_put(struct qv_ledger *ledger, uint32_t v, qv_wide coefficient);
/* The least of the sum of coefficient * X over a run of variables. */
qv_wide qv_ledger_least(const struct qv_checker *checker, uint32_t first, size_t length,
                        const int64_t *coefficient);
/* Substitutes all variables, those before `stop` by their ranges. False if it is spoilt. */
bool qv_ledger_finish(struct qv_checker *checker, unsigned mode, uint32_t stop);

/* knee.c */
bool qv_knees_apply(struct qv_checker *checker, struct qv_cursor knees);
void qv_knees_skip(struct qv_checker *checker);
qv_wide qv_knee_least(struct qv_checker *checker, uint32_t v, int64_t g, int64_t q);

/* bound.c */
void qv_check_read_factors(struct qv_checker *checker, struct qv_check_factors *factors,
                           size_t limit);
/* A bound without knees, on the factors in checker->facts and checker->multipliers. */
bool qv_check_bound(struct qv_checker *checker, unsigned flags, uint32_t target);
/* Narrows a variable from both sides by the neurons' lines. */
void qv_check_narrow_by_lines(struct qv_checker *checker, uint32_t v, uint32_t stop);
bool qv_step_bound(struct qv_checker *checker);
bool qv_step_narrow(struct qv_checker *checker);
bool qv_step_passes(struct qv_checker *checker);
bool qv_step_slopes(struct qv_checker *checker);

/* tighten.c */
bool qv_step_lower(struct qv_checker *checker);
bool qv_step_raise(struct qv_checker *checker);
bool qv_step_clip(struct qv_checker *checker);

/* meet.c */
bool qv_step_meet(struct qv_checker *checker);

/* clauses.c */
bool qv_step_clauses(struct qv_checker *checker);

/* guess.c */
int64_t qv_guess_by_line(struct qv_checker *checker, uint32_t v, int64_t g);
int64_t qv_guess_on_top(struct qv_checker *checker, uint32_t v, int64_t g);
/* Adds to the q of each of `count` members, which are in checker->members. */
void qv_guess_for_peak(const struct qv_checker *checker, size_t count, int64_t g, int64_t *q);
bool qv_guess_worth_narrowing(struct qv_checker *checker, qv_id node, size_t index);
void qv_guess_shares(const struct qv_checker *checker, const struct qv_weight_run *run,
                     int64_t weight, float centre, int64_t *shares);

/* goals.c: derives the goals, once every node has been laid out. */
bool qv_check_derive_goals(struct qv_checker *checker);

/* settle.c. Lays out all nodes and derives the goals, which comes before any block opens. */
bool qv_check_prepare_goals(struct qv_checker *checker);
/* Whether the ranges refute the block, perhaps by closing the goals that are left. */
bool qv_check_settled(struct qv_checker *checker);
void qv_check_assume_goal(struct qv_checker *checker, struct qv_check_goal *goal);
bool qv_step_points(struct qv_checker *checker);

/* steps.c: follows the proof at the cursor. */
bool qv_check_proof(struct qv_checker *checker);

#endif
