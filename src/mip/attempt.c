/* A relaxation whose neurons are all whole is a counterexample over real inputs. With hundreds of
 * whole inputs, branching on those gets nowhere, and rounding them moves sums over the thresholds
 * that they sit on. So the first such leaf starts dives: short searches that keep the first sums
 * clear of their thresholds, and round and repair each leaf in place of branching on inputs. */
#include "mip/attempt.h"

#include "mip/adviser.h"
#include "mip/repair.h"

#include <string.h>

static const double CLEARANCES[] = {1.5, 3, 0.7, 0.3};
enum { DIVE_NODES = 300 };

static const struct qv_advice PRUNE = {.infeasible = true};

struct attempt {
    const struct qv_session *session;
    struct qv_encoding encoding;
    struct qv_adviser adviser;
    double *input, *point;
    size_t nodes;
    bool dived;
};

static void offer(const struct attempt *attempt, const double *solution)
{
    struct qv_query *query = attempt->session->query;
    double before = query->best_margin;
    memcpy(attempt->input, query->best, query->graph->nodes[0].size * sizeof *attempt->input);
    qv_encoding_input(&attempt->encoding, solution, attempt->input);
    if (qv_query_offer(query, attempt->input) || query->best_margin < before)
        attempt->session->notify(attempt->session->context, query);
}

/* Whether a node holds just the input that was offered last. */
static bool replayed_all(const struct attempt *attempt, const struct qv_relaxation *relaxation)
{
    const struct qv_query *query = attempt->session->query;
    if (!qv_replay_settles(query) || query->overflowed != QV_NO_NODE)
        return false;
    for (size_t i = 0; i < query->graph->nodes[0].size; i++) {
        int column = attempt->encoding.values[0][i].column;
        if (column == QV_NONE ? query->ranges.lower[0][i] < query->ranges.upper[0][i]
                              : relaxation->lower[column] < relaxation->upper[column])
            return false;
    }
    return true;
}

static bool only_inputs_are_fractional(const struct qv_program *program, const double *values)
{
    bool inputs = false;
    for (int c = 0; c < program->count; c++) {
        bool fractional = fabs(values[c] - rint(values[c])) > 1e-6;
        if (fractional && program->columns[c].domain == QV_INTEGER)
            return false;
        inputs |= fractional && program->columns[c].domain == QV_INTEGER_INPUT;
    }
    return inputs;
}

static bool is_dive(const struct attempt *attempt)
{
    return attempt->encoding.request.clearance > 0;
}

static void dive(struct attempt *attempt)
{
    struct qv_request request = attempt->encoding.request;
    attempt->dived = request.inner = true;
    for (size_t k = 0; k < QV_COUNT(CLEARANCES) && !attempt->session->query->falsified; k++) {
        request.clearance = CLEARANCES[k];
        qv_attempt_run(attempt->session, &request);
    }
}

/* The rounded point of a relaxation is often a counterexample long before the search gets to it. */
static const struct qv_advice *advise(void *context, const struct qv_relaxation *relaxation)
{
    struct attempt *attempt = context;
    const struct qv_query *query = attempt->session->query;
    if (relaxation->round == 0) {
        offer(attempt, relaxation->value);
        if (replayed_all(attempt, relaxation) ||
            (is_dive(attempt) && ++attempt->nodes > DIVE_NODES))
            return &PRUNE;
    }
    const struct qv_advice *advice = qv_adviser_run(&attempt->adviser, relaxation);
    if (!advice->infeasible && !advice->split_inputs && !attempt->dived &&
        only_inputs_are_fractional(&attempt->encoding.program, relaxation->value)) {
        if (qv_repair_inputs(&attempt->encoding, relaxation->value, attempt->point))
            offer(attempt, attempt->point);
        if (is_dive(attempt))
            return &PRUNE;
        dive(attempt);
    }
    return query->falsified ? &PRUNE : advice;
}

/* CBC loses a solution that costs exactly the cutoff, so that lies above 0 by more than its errors,
 * and below 1 if the cost is whole. The search for a real point that replays keeps as far below. */
static double choose_cutoff(const struct qv_encoding *encoding)
{
    const struct qv_program *program = &encoding->program;
    const struct qv_goal *goal = encoding->request.goals;
    double reach = 0;
    for (int c = 0; c < program->count; c++)
        reach += fabs(program->columns[c].cost) *
                 (program->columns[c].range.upper - program->columns[c].range.lower);
    bool whole = true;
    for (size_t r = 0; r < goal->row_count; r++)
        whole &= goal->rows[r].integer;
    if (whole)
        return qv_min(0.01 + 1e-5 * reach, 0.5);
    return (encoding->request.inner ? -1 : 1) * (1e-6 + 1e-5 * reach);
}

static enum qv_solver_answer call_solver(struct attempt *attempt)
{
    const struct qv_session *session = attempt->session;
    struct qv_encoding *encoding = &attempt->encoding;
    struct qv_solver_task search = {
        choose_cutoff(encoding), session->query->settings.strong_branching, NULL, advise, attempt};
    double *start = QV_NEW(&encoding->arena, double, (size_t)encoding->program.count);
    attempt->point = QV_NEW(&encoding->arena, double, (size_t)encoding->program.count);
    attempt->input = QV_NEW(&encoding->arena, double, session->query->graph->nodes[0].size);
    if (qv_arena_failed(&encoding->arena) ||
        !qv_adviser_init(&attempt->adviser, encoding, search.cutoff, session->counters))
        return QV_ANSWER_FAILED;
    qv_query_recall(session->query);
    qv_encoding_solution(encoding, session->query->values, start);
    search.start = start;
    struct qv_solver *solver = qv_solver_new(&encoding->program, session->counters);
    enum qv_solver_answer answer = qv_solver_search(solver, &search, attempt->point);
    qv_solver_free(solver);
    if (answer == QV_ANSWER_FOUND)
        offer(attempt, attempt->point);
    return session->query->falsified ? QV_ANSWER_FOUND : answer;
}

enum qv_solver_answer qv_attempt_run(const struct qv_session *session,
                                     const struct qv_request *request)
{
    struct attempt attempt = {.session = session};
    struct qv_encoding *encoding = &attempt.encoding;
    enum qv_solver_answer answer = QV_ANSWER_FAILED;
    if (qv_encoding_make(encoding, request))
        qv_encoding_aim(encoding, request->goals);
    if (qv_encoding_check(encoding))
        answer = encoding->program.infeasible ? QV_ANSWER_NONE : call_solver(&attempt);
    if (answer == QV_ANSWER_FAILED)
        qv_query_give_up(session->query, "%s",
                         encoding->refusal ? encoding->refusal : "the solver failed");
    qv_adviser_release(&attempt.adviser);
    qv_encoding_release(encoding);
    return answer;
}
