/* The one graph that every reader makes and every engine sees.
 *
 * A node is a flat vector, INTEGER or REAL, and reads earlier nodes only. Node 0 is the input.
 * Values are held in doubles, which is exact for float32 and for the integers that a graph admits.
 * Images are stored as height, width, channels, and whatever repeats per channel (a bias, a table)
 * is a short list of which element i takes entry i % period.
 *
 * Every field that is not derived has a spelling in .qnn: give a new one its own (read/qnn.c). */
#ifndef QV_IR_GRAPH_H
#define QV_IR_GRAPH_H

#include "base/type.h"
#include "ir/head.h"
#include "ir/term.h"

enum {
    QV_MOST_NODES = 1 << 14,
    QV_MOST_TERMS = 256,
    QV_MOST_ELEMENTS = 1 << 24,       /* of one node */
    QV_MOST_GRAPH_ELEMENTS = 1 << 26, /* of all nodes */
    QV_MOST_WEIGHTS = 1 << 26,        /* of one term */
    QV_MOST_LOOP_ELEMENTS = 1 << 10,
};
#define QV_MOST_GRAPH_BYTES ((size_t)1 << 31)
#define QV_MOST_PRODUCTS 0x1p36 /* multiplications in one evaluation */

#define QV_RUNTIMES(X)                         \
    X(QV_TFLITE_MICRO, "tflite-micro")         \
    X(QV_TFLITE_REFERENCE, "tflite-reference") \
    X(QV_TFLITE_MICRO_F64, "tflite-micro-f64") \
    X(QV_CMSIS_NN, "cmsis-nn")                 \
    X(QV_CMSIS_NN_SINGLE, "cmsis-nn-single")   \
    X(QV_ONNXRUNTIME, "onnxruntime")           \
    X(QV_REAL, "real")

enum qv_runtime {
#define X(id, name) id,
    QV_RUNTIMES(X)
#undef X
        QV_RUNTIME_COUNT
};

const char *qv_runtime_name(enum qv_runtime runtime);

enum qv_kind { QV_INPUT, QV_AFFINE, QV_MAP, QV_MAX, QV_LOOP };

/* The sum of the terms and a bias.
 *
 * An INTEGER sum is exact. A REAL sum is evaluated in float32: from 0, term after term in the order
 * of their weights, without fused multiply-adds, and the bias last. Proofs cover every order. Under
 * QV_REAL it is the ideal sum, evaluated in double. */
struct qv_affine {
    size_t term_count;
    const struct qv_term *terms;
    size_t period; /* 0 for no bias */
    const double *bias;

    /* INTEGER: the device holds the sum in this many bits, or 0 if it cannot overflow. Beyond them
     * the evaluator wraps, and no region that gets there is verified. */
    int bits;
    /* INTEGER: high bits that must stay clear too, as the next step shifts the sum left. */
    int headroom;
    /* REAL: absolute error of the device beyond that of a float32 sum, as from folded constants. */
    double band;
    /* REAL: further roundings that each product and the bias may meet on the device, as when a
     * batch norm was folded into the weights. */
    uint32_t roundings;

    /* Derived. */
    const double *constant; /* per element: the bias, less each term's zero times its weights */
    size_t longest_row;     /* products in one sum */
    double mass;            /* at least the sum of the magnitudes of what one element adds up */
    bool copies;            /* each element is one source element or a constant: nothing rounds */
    const struct qv_term *lean; /* see qv_affine_lean_term; may be NULL */
};

/* The same map as terms[k], and as a sparse term where most weights are 0 and that is faster. */
static inline const struct qv_term *qv_affine_lean_term(const struct qv_affine *affine, size_t k)
{
    return affine->lean ? &affine->lean[k] : &affine->terms[k];
}

struct qv_map {
    qv_id source;
    size_t period;
    struct qv_table *tables;
};

/* The maximum of each channel over the taps inside the source. Every window must have one. */
struct qv_pool {
    qv_id source;
    struct qv_window window;
};

/* The one z with z = relu(W z + source), in ideal arithmetic; see ir/loop.h. */
struct qv_loop {
    qv_id source;
    const double *weight; /* W by columns, like a dense term */

    /* Derived. */
    const struct qv_matrix *columns; /* of M = I - W */
    double monotonicity;             /* positive, and at most z'M z / z'z for every z */
    double step;                     /* with which forward-backward splitting contracts fastest */
};

struct qv_node {
    enum qv_kind kind;
    const char *name; /* for messages; may be NULL */
    size_t size;

    /* Given for INPUT and AFFINE, where true demands whole sources, weights and bias. */
    bool integer;
    /* Holds every value under any input, overflow aside. Given for INPUT. */
    struct qv_range range;

    /* Notes for people and for --bits; no engine reads them. A stored value v means
     * scale * (v - zero), unless scale is 0. `seen` is the range on calibration data. */
    double scale, zero;
    bool calibrated;
    struct qv_range seen;

    union {
        struct qv_affine affine;
        struct qv_map map;
        struct qv_pool pool;
        struct qv_loop loop;
    };
};

enum qv_layout { QV_LAYOUT_NONE, QV_LAYOUT_HWC, QV_LAYOUT_CHW };

/* The input or output tensor as the runtime's user sees it. */
struct qv_port {
    enum qv_type type;     /* float for an INTEGER input that was read as whole numbers only */
    struct qv_shape shape; /* without a leading batch axis of 1 */
    bool batched;          /* the model's own tensor has that axis */
    enum qv_layout layout;
    double scale,
        zero; /* of its quantiser, or of the one that a float port meets; scale 0 if none */
};

struct qv_graph {
    struct qv_arena arena; /* owns every array that the nodes point to */
    enum qv_runtime runtime;
    size_t count;
    struct qv_node *nodes; /* moves when a node is added */
    struct qv_port input, output;
    struct qv_head head; /* reads the last node */

    /* Derived. */
    double products;   /* multiplications in one evaluation */
    size_t elements;   /* of all nodes */
    bool integer;      /* no node does arithmetic that rounds, so every runtime agrees with it */
    bool can_overflow; /* the nodes' ranges do not rule it out */
    bool loops;        /* it has a LOOP node, which most engines decline */
    /* The relative error of any sum in double that has at most one addend per weight in a row or
     * column and per element of the graph. */
    double noise;
};

struct qv_graph *qv_graph_new(enum qv_runtime runtime);
void qv_graph_free(struct qv_graph *graph);

/* A graph on the same arrays, with nodes of its own to change. The original must outlive it. */
struct qv_graph *qv_graph_borrow(const struct qv_graph *graph);

/* Checks a node, derives the rest of it and appends it. Gives QV_NO_NODE on failure. The arrays
 * that it points to must live as long as the graph, normally in graph->arena. */
qv_id qv_graph_add(struct qv_graph *graph, const struct qv_node *node, struct qv_error *error);

/* Appends a node of another graph, which must outlive this one, to read moved[k] in place of k.
 * Each new source must be of the old one's size and kind of number, and stay within its range. */
qv_id qv_graph_adopt(struct qv_graph *graph, const struct qv_node *node, const qv_id *moved,
                     struct qv_error *error);

/* Drops the nodes that `output` does not need, so that it is the last, and checks the ports and the
 * head, which the caller has set. Earlier ids are void afterwards. */
bool qv_graph_finish(struct qv_graph *graph, qv_id output, struct qv_error *error);

/* The id that each node will have after that, or 0 if it is dropped. In the graph's arena; NULL if
 * memory runs out. */
qv_id *qv_graph_places(struct qv_graph *graph, qv_id output);

static inline qv_id qv_graph_last(const struct qv_graph *graph)
{
    return (qv_id)graph->count - 1;
}

static inline size_t qv_graph_output_size(const struct qv_graph *graph)
{
    return graph->nodes[qv_graph_last(graph)].size;
}

static inline bool qv_graph_float32(const struct qv_graph *graph)
{
    return graph->runtime != QV_REAL;
}

size_t qv_node_source_count(const struct qv_node *node);
qv_id qv_node_source(const struct qv_node *node, size_t k);

/* Makes a node read moved[source] in place of each source. False if memory runs out. */
bool qv_node_renumber(struct qv_node *node, const qv_id *moved, struct qv_arena *arena);

/* The one node that reads this one, or QV_NO_NODE if there are none or several. */
qv_id qv_graph_sole_reader(const struct qv_graph *graph, qv_id id);

/* Whether there is a next node, and none after it reads this one. */
bool qv_graph_feeds_next_only(const struct qv_graph *graph, qv_id id);

/* Whether execution can differ from the exact function of the sources. */
bool qv_node_rounds(const struct qv_node *node);

/* The values within which the device computes what the node says. */
struct qv_range qv_node_limit(const struct qv_node *node);

static inline const struct qv_table *qv_node_table(const struct qv_node *node, size_t index)
{
    return &node->map.tables[index % node->map.period];
}

/* Writes the source elements of one element of a MAX node, and returns how many there are. */
size_t qv_pool_members(const struct qv_pool *pool, size_t index, uint32_t *members);

/* Room for the members of any element of a graph. */
size_t qv_graph_most_members(const struct qv_graph *graph);

#endif
