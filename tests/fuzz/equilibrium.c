/* Sources: src/base/{arena,error,file,matrix*,type}.c src/ir/?*.c
 * Sources: src/read/{array,csv*,decimal,equilibrium,idx,npy,pile,png,samples*,store}.c
 * Seeds: tests/data/equilibrium/?*.npz
 */
#include "read/equilibrium.h"
#include "fuzz.h"
#include "ir/loop_deploy.h"

enum { MOST_ELEMENTS = 1 << 8 };

static void deploy(const struct qv_graph *graph, size_t choice)
{
    struct qv_error error = {0};
    struct qv_iteration iteration = {3, choice % 2 ? QV_PEACEMAN_RACHFORD : QV_FORWARD_BACKWARD, 0};
    struct qv_unrolled unrolled;
    fuzz_outcome(qv_loop_unroll(graph, iteration, &unrolled, &error), &error);
    qv_graph_free(unrolled.graph);

    error = (struct qv_error){0};
    struct qv_bits bits = {1, {(uint8_t)(1 + choice / 2 % 8)}};
    struct qv_graph *narrow;
    fuzz_outcome(qv_requantise(graph, &bits, &narrow, &error), &error);
    qv_graph_free(narrow);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qv_read_options options = {.integer_inputs = size % 3 == 0,
                                      .input_range = QV_EVERYTHING};
    struct qv_model model = {0};
    struct qv_error error = {0};
    if (fuzz_outcome(qv_equilibrium_read((struct qv_bytes){data, size}, &options, &model, &error),
                     &error) &&
        model.graph->elements <= MOST_ELEMENTS)
        deploy(model.graph, size);
    qv_graph_free(model.graph);
    return 0;
}
