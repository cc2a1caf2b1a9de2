#include "check/origin.h"

#include <string.h>

static void release(struct qv_origin_network *network)
{
    qv_graph_free(network->requantised);
    qv_graph_free(network->unrolled.graph);
    qv_model_release(&network->model);
    *network = (struct qv_origin_network){0};
}

void qv_origin_release(struct qv_origin *origin)
{
    for (size_t r = 0; r < QV_RUNTIME_COUNT; r++)
        release(&origin->networks[r]);
}

static bool calibrate(struct qv_graph *graph, const struct qv_claim_part *part,
                      struct qv_error *error)
{
    if (part->seen_count && part->seen_count != graph->count)
        return qv_fail(error, "the ranges from calibration do not fit the model");
    for (size_t n = 0; n < part->seen_count; n++) {
        graph->nodes[n].calibrated = !qv_range_empty(part->seen[n]);
        graph->nodes[n].seen = part->seen[n];
        if (graph->nodes[n].calibrated && qv_range_magnitude(part->seen[n]) > FLT_MAX)
            return qv_fail(error, "a range from calibration is not finite");
    }
    return true;
}

/* The readers, the unroller and the requantiser define the network, so they are trusted. */
static bool deploy(struct qv_origin_network *network, const struct qv_claim *claim,
                   const struct qv_claim_part *part, struct qv_error *error)
{
    struct qv_graph *graph = network->model.graph;
    if (claim->iteration.count ? !graph->loops : graph->loops && qv_graph_float32(graph))
        return qv_fail(error, "the count of iterations does not fit the model");
    if (claim->iteration.count &&
        !qv_loop_unroll(graph, claim->iteration, &network->unrolled, error))
        return false;
    struct qv_graph *steps = network->unrolled.graph;
    struct qv_bits bits;
    if (claim->bits[0] && !(calibrate(steps ? steps : graph, part, error) &&
                            qv_bits_parse(claim->bits, &bits, error) &&
                            (steps ? qv_unrolled_requantise(graph, &network->unrolled, &bits,
                                                            &network->requantised, error)
                                   : qv_requantise(graph, &bits, &network->requantised, error))))
        return false;
    network->graph = network->requantised ? network->requantised : steps ? steps : graph;
    return true;
}

static bool same_bytes(struct qv_bytes a, struct qv_bytes b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static bool keep_bytes(struct qv_graph *graph, struct qv_bytes *kept, struct qv_bytes bytes)
{
    *kept = (struct qv_bytes){qv_arena_copy(&graph->arena, bytes.data, bytes.size, 1), bytes.size};
    return kept->data;
}

static bool make_network(struct qv_origin *origin, const struct qv_claim *claim,
                         const struct qv_claim_part *part, enum qv_runtime runtime,
                         struct qv_error *error)
{
    struct qv_origin_network *network = &origin->networks[runtime];
    struct qv_bytes seen = {(const uint8_t *)part->seen, part->seen_count * sizeof *part->seen};
    if (network->graph && same_bytes(network->origin, claim->origin) &&
        same_bytes(network->seen, seen))
        return true;
    release(network);
    struct qv_read_options how = {.runtime_given = true,
                                  .runtime = runtime,
                                  .integer_inputs = claim->integer_inputs,
                                  .input_range = claim->input_range,
                                  .path = origin->path};
    if (!qv_model_parse(origin->bytes, &how, &network->model, error))
        return qv_fail_in(error, "the model cannot be read as the certificate says");
    struct qv_graph *graph = network->model.graph;
    if (graph->runtime != runtime)
        return qv_fail(error, "the model does not run under %s", qv_runtime_name(runtime));
    if (!keep_bytes(graph, &network->origin, claim->origin) ||
        !keep_bytes(graph, &network->seen, seen))
        return qv_fail_memory(error);
    return deploy(network, claim, part, error);
}

static bool check_part(struct qv_origin *origin, const struct qv_claim *claim,
                       const struct qv_claim_part *part, enum qv_runtime runtime,
                       struct qv_error *error)
{
    const struct qv_origin_network *network = &origin->networks[runtime];
    bool made = make_network(origin, claim, part, runtime, error);
    if (network->model.graph && strcmp(network->model.sha256, claim->sha256) != 0) {
        *error = (struct qv_error){0};
        return qv_fail(error, "it is about another model, whose SHA-256 is %s", claim->sha256);
    }
    return made && qv_claim_check_part(network->graph, part, error);
}

bool qv_origin_check(struct qv_origin *origin, const struct qv_claim *claim, struct qv_error *error)
{
    for (size_t p = 0; p < claim->part_count; p++)
        for (enum qv_runtime runtime = 0; runtime < QV_RUNTIME_COUNT; runtime++)
            if (claim->parts[p].runtimes >> runtime & 1 &&
                !check_part(origin, claim, &claim->parts[p], runtime, error))
                return claim->part_count > 1 && qv_fail_in(error, "part %zu", p + 1);
    return true;
}
