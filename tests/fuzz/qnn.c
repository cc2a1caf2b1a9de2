/* Sources: src/base/{arena,error,matrix*,type}.c src/ir/?*.c src/read/{decimal,qnn*}.c
 * Seeds: tests/data/qnn/?*.qnn
 */
#include "read/qnn.h"
#include "fuzz.h"
#include "ir/requantise.h"
#include "read/qnn_number.h"
#include "read/qnn_scan.h"

enum { MOST_ELEMENTS = 1 << 10, MOST_PRODUCTS = 1 << 16 };

static bool parse(struct qv_bytes bytes, struct qv_model *model)
{
    struct qv_read_options options = {.input_range = QV_EVERYTHING};
    struct qv_error error = {0};
    return fuzz_outcome(qv_qnn_read(bytes, &options, model, &error), &error);
}

static struct qv_bytes print(const struct qv_model *model)
{
    char *text;
    size_t size;
    struct qv_error error = {0};
    FILE *stream = open_memstream(&text, &size);
    fuzz_require(qv_qnn_write(model, stream, &error));
    fclose(stream);
    return (struct qv_bytes){(uint8_t *)text, size};
}

/* What is written can be read, and is then written the same. */
static void check_round_trip(const struct qv_model *model)
{
    struct qv_model copy = {0};
    struct qv_bytes first = print(model);
    fuzz_require(parse(first, &copy));
    struct qv_bytes second = print(&copy);
    fuzz_require(first.size == second.size && memcmp(first.data, second.data, first.size) == 0);
    free((void *)first.data);
    free((void *)second.data);
    qv_graph_free(copy.graph);
}

static void check_bits(struct qv_graph *graph, size_t choice)
{
    struct qv_bits bits = {1, {(uint8_t)(1 + choice % 8)}};
    struct qv_error error = {0};
    struct qv_graph *narrow;
    double inputs[2 * MOST_ELEMENTS];
    struct qv_range range = qv_range_meet(graph->nodes[0].range, qv_type_range(QV_FLOAT32));
    for (size_t i = 0; i < 2 * graph->nodes[0].size; i++)
        inputs[i] = qv_clamp((double)(i * 5 % 11) - 3, range.lower, range.upper);
    if (choice / 8 % 2 && !fuzz_outcome(qv_calibrate(graph, inputs, 2, &error), &error))
        return;
    if (!fuzz_outcome(qv_requantise(graph, &bits, &narrow, &error), &error) || !narrow)
        return;
    check_round_trip(&(struct qv_model){.graph = narrow});
    fuzz_outcome(qv_calibrate(narrow, inputs, 2, &error), &error);
    qv_graph_free(narrow);
}

/* A short text may rightly ask for a sum that takes more memory than fuzzing allows. */
static bool has_huge_sum(struct qv_bytes bytes)
{
    struct qv_scanner scanner = qv_scan_start(bytes, NULL, NULL);
    while (scanner.at < scanner.end) {
        double size;
        if (!qv_scan_accept(&scanner, "integer") && !qv_scan_accept(&scanner, "real"))
            qv_scan_word(&scanner);
        else if (scanner.at < scanner.last_word && qv_qnn_number_parse(scanner.at, &size) &&
                 size > MOST_PRODUCTS && size <= QV_MOST_ELEMENTS)
            return true;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (has_huge_sum((struct qv_bytes){data, size}))
        return -1;
    struct qv_model model = {0};
    if (parse((struct qv_bytes){data, size}, &model)) {
        check_round_trip(&model);
        if (model.graph->elements <= MOST_ELEMENTS && model.graph->products <= MOST_PRODUCTS)
            check_bits(model.graph, size);
    }
    qv_graph_free(model.graph);
    return 0;
}
