/* The one routine that turns multipliers into a bound.
 *
 * It takes the variables from the last to the first. A sum is replaced by its row. A neuron with
 * the coefficient g is split as g * Y = (g * Y - q * X) + q * X for any q, and the bracket is
 * replaced by its least value. What is left on the inputs is least at a corner of their box. */
#include "check/checker.h"
#include "check/rows.h"

#include <stdlib.h>

/* A coefficient is held below this whenever one amount is put on it, and all rows together move it
 * by less again. So it stays below 2^61, and two of them can be added. */
#define MOST_LOAD ((qv_wide)1 << 60)

void qv_ledger_start(struct qv_checker *checker, int unit)
{
    struct qv_ledger *ledger = &checker->ledger;
    ledger->unit = unit;
    ledger->total = ledger->load = 0;
    ledger->spoilt = false;
}

bool qv_ledger_charge(struct qv_ledger *ledger, qv_wide amount)
{
    ledger->spoilt |= amount >= MOST_LOAD - ledger->load;
    ledger->load += ledger->spoilt ? 0 : amount;
    return !ledger->spoilt;
}

/* No amount passes 2^126, so the total cannot wrap before it is seen to be too large. */
void qv_ledger_add(struct qv_ledger *ledger, qv_wide amount)
{
    ledger->total += amount;
    if (qv_wide_abs(ledger->total) >= QV_FIXED_HUGE / 2) {
        ledger->spoilt = true;
        ledger->total = 0;
    }
}

void qv_ledger_mark(struct qv_ledger *ledger, uint32_t first, uint32_t length)
{
    size_t last = (size_t)first + length - 1;
    for (size_t word = first / 64; word <= last / 64; word++)
        ledger->live[word] |= (word == first / 64 ? ~0ULL << first % 64 : ~0ULL) &
                              (word == last / 64 ? ~0ULL >> (63 - last % 64) : ~0ULL);
    ledger->top = last / 64 > ledger->top ? last / 64 : ledger->top;
}

bool qv_ledger_move(struct qv_ledger *ledger, int64_t *coefficient, qv_wide amount)
{
    ledger->spoilt |=
        qv_wide_abs(amount) >= MOST_LOAD || qv_wide_abs(*coefficient + amount) >= MOST_LOAD;
    *coefficient += ledger->spoilt ? 0 : (int64_t)amount;
    return !ledger->spoilt;
}

void qv_ledger_put(struct qv_ledger *ledger, uint32_t v, qv_wide coefficient)
{
    if (coefficient == 0 || !qv_ledger_move(ledger, &ledger->coefficient[v], coefficient))
        return;
    ledger->live[v / 64] |= 1ULL << v % 64;
    ledger->top = v / 64 > ledger->top ? v / 64 : ledger->top;
}

/* Both factors are cut in two, so that 512 of each of the four products fit in 64 bits. */
QV_VECTORISED static qv_wide least_of_block(const int64_t *coefficient, const int64_t *lower,
                                            const int64_t *upper, size_t count)
{
    int64_t low = 0;
    int64_t middle = 0;
    int64_t upper_middle = 0;
    int64_t high = 0;
    for (size_t k = 0; k < count; k++) {
        int64_t c = coefficient[k];
        int64_t x = upper[k] + ((lower[k] - upper[k]) & (c > 0 ? -1 : 0));
        low += (c & 0x7fffffff) * (x & 0x1fffff);
        middle += (c & 0x7fffffff) * (x >> 21);
        upper_middle += (c >> 31) * (x & 0x1fffff);
        high += (c >> 31) * (x >> 21);
    }
    return low + (qv_wide)middle * (1 << 21) + (qv_wide)upper_middle * (1LL << 31) +
           (qv_wide)high * (1LL << 52);
}

qv_wide qv_ledger_least(const struct qv_checker *checker, uint32_t first, size_t length,
                        const int64_t *coefficient)
{
    qv_wide least = 0;
    for (size_t done = 0; done < length; done += 512)
        least += least_of_block(coefficient + done, checker->lower + first + done,
                                checker->upper + first + done,
                                length - done < 512 ? length - done : 512);
    return least;
}

/* Rows on the same variables, which wait to be added to those variables' coefficients together. */
enum { FRACTION_BITS = 12, SMALL_BITS = 45 };

/* A small multiplier times a weight stays below twice 2^SMALL_BITS, and is added with its fraction.
 */
_Static_assert((int64_t)QV_MOST_ROWS << FRACTION_BITS <= (int64_t)1 << (62 - SMALL_BITS),
               "a sum of rows must fit");

struct waiting {
    enum qv_simd simd;
    struct qv_row_batch rows;
    const struct qv_check_variable *sum[QV_MOST_ROWS];
    uint32_t end; /* they read no variable from this one on */

    /* The rows of this node so far. */
    qv_id node;
    int64_t largest; /* multiplier */
    qv_wide all, charged;
};

static void add_rows(int64_t *coefficient, struct waiting *waiting)
{
    struct qv_row_batch *rows = &waiting->rows;
    for (size_t r = 0; rows->count && r < waiting->sum[0]->run_count; r++) {
        struct qv_weight_run run = waiting->sum[0]->runs[r];
        for (size_t row = 0; row < rows->count; row++)
            rows->weight[row] = waiting->sum[row]->runs[r].weight;
        QV_KERNEL_FOR(waiting->simd, qv_rows_add)(rows, run.length, coefficient + run.first);
    }
    rows->count = waiting->end = 0;
}

QV_INLINE bool reads_alike(const struct qv_check_variable *a, const struct qv_check_variable *b)
{
    bool alike = a->run_count == b->run_count;
    for (size_t r = 0; alike && r < a->run_count; r++)
        alike = a->runs[r].first == b->runs[r].first && a->runs[r].length == b->runs[r].length;
    return alike;
}

/* Few rows of a convolution read the same variable, so not all of them need to be charged for. */
QV_INLINE bool charge_row(struct qv_ledger *ledger, struct waiting *waiting,
                          const struct qv_check_variable *sum, int64_t size)
{
    if (!sum->readers)
        return qv_ledger_charge(ledger, (qv_wide)size * sum->widest);
    if (sum->node != waiting->node) {
        waiting->node = sum->node;
        waiting->all = waiting->charged = waiting->largest = 0;
    }
    waiting->all += size;
    waiting->largest = size > waiting->largest ? size : waiting->largest;
    qv_wide due =
        qv_wide_min(waiting->all, (qv_wide)waiting->largest * sum->readers) - waiting->charged;
    waiting->charged += due;
    return qv_ledger_charge(ledger, qv_wide_min(due, MOST_LOAD) * sum->widest);
}

/* A small multiplier keeps some bits below the point. Each coefficient that it moves is then
 * rounded down, which leaves out less than its variable once. */
QV_INLINE void substitute_sum(struct qv_checker *checker, uint32_t v, int64_t g,
                              struct waiting *waiting)
{
    struct qv_ledger *ledger = &checker->ledger;
    const struct qv_check_variable *sum = &checker->variables[v];
    bool small = sum->shift > FRACTION_BITS &&
                 (qv_wide)(llabs(g) >> sum->shift) * sum->widest < (int64_t)1 << SMALL_BITS &&
                 sum->widest < (int64_t)1 << 40;
    int fraction = small ? FRACTION_BITS : 0;
    int64_t step = (int64_t)1 << (sum->shift - fraction);
    int64_t multiplier = (g + step / 2) >> (sum->shift - fraction);
    int64_t size = llabs(multiplier);
    if (!charge_row(ledger, waiting, sum, (size >> fraction) + 2))
        return;
    qv_ledger_add(ledger, qv_check_least(checker, v, g - multiplier * step) +
                              ((multiplier * sum->bias - size * sum->now.band) >> fraction));
    if (!size)
        return;
    if (waiting->rows.count == QV_MOST_ROWS ||
        (waiting->rows.count &&
         (fraction != waiting->rows.fraction || !reads_alike(sum, waiting->sum[0]))))
        add_rows(ledger->coefficient, waiting);
    for (const struct qv_weight_run *run = sum->runs;
         !waiting->rows.count && run < sum->runs + sum->run_count; run++) {
        qv_ledger_mark(ledger, run->first, run->length);
        ledger->total -= (qv_wide)(small * QV_FIXED_LIMIT) * run->length;
        waiting->end =
            run->first + run->length > waiting->end ? run->first + run->length : waiting->end;
    }
    waiting->rows.fraction = fraction;
    waiting->sum[waiting->rows.count] = sum;
    waiting->rows.multiplier[waiting->rows.count++] = multiplier;
}

/* A fixed variable need pass nothing on. A neuron whose slopes were given does all the same: the
 * search may not have seen that it is fixed, and other coefficients can give a lower bound. */
QV_INLINE bool stops_here(const struct qv_checker *checker, uint32_t v)
{
    const struct qv_check_variable *variable = &checker->variables[v];
    return qv_check_fixed(checker, v) && !(variable->now.role == QV_ROLE_NEURON &&
                                           variable->notes->slopes_given == checker->slopes_given);
}

QV_INLINE void substitute_neuron(struct qv_checker *checker, uint32_t v, int64_t g, unsigned mode)
{
    struct qv_ledger *ledger = &checker->ledger;
    const struct qv_check_variable *neuron = &checker->variables[v];
    struct qv_neuron_notes *notes = neuron->notes;
    bool held = mode & QV_LEDGER_ON_TOP && notes->held == checker->held.stamp;
    bool fixed = stops_here(checker, v);
    qv_wide q = ledger->passed[v];
    ledger->passed[v] = 0;
    if (mode & QV_LEDGER_ON_TOP)
        q += qv_guess_on_top(checker, v, g);
    else if (!fixed && mode & QV_LEDGER_LINES)
        q += qv_guess_by_line(checker, v, g);
    qv_ledger_put(ledger, neuron->source, q);
    if (ledger->spoilt) {
        notes->knee_weight = 0;
        return;
    }
    if (held) {
        int dropped = checker->held.dropped;
        g += notes->g >> dropped;
        q += notes->q >> dropped;
        qv_ledger_add(ledger, (-notes->least >> dropped) - (dropped ? 2 * QV_FIXED_LIMIT : 0));
    }
    qv_wide least = notes->knee_weight ? qv_knee_least(checker, v, g, (int64_t)q)
                    : fixed && q == 0  ? qv_check_least(checker, v, g)
                                       : qv_neuron_least(checker, v, g, (int64_t)q);
    qv_ledger_add(ledger, least);
    if (mode & QV_LEDGER_HOLD) {
        notes->held = checker->held.stamp;
        notes->g = g;
        notes->q = (int64_t)q;
        notes->least = least;
    }
}

/* Those of the words from `first` up to `end`, which are at most eight. */
QV_INLINE void substitute_inputs(struct qv_checker *checker, size_t first, size_t end,
                                 unsigned mode)
{
    struct qv_ledger *ledger = &checker->ledger;
    struct qv_held_bound *held = &checker->held;
    int64_t *restrict coefficient = ledger->coefficient + 64 * first;
    int64_t *restrict before = held->input + 64 * first;
    size_t count = (64 * end < checker->inputs ? 64 * end : checker->inputs) - 64 * first;
    if (mode & QV_LEDGER_ON_TOP) {
        int dropped = held->dropped;
        qv_wide least = 0;
        for (size_t k = 0; k < count; k++)
            coefficient[k] += before[k] >> dropped;
        for (size_t word = first; word < end; word++)
            least += held->input_least[word];
        qv_ledger_add(ledger,
                      (-least >> dropped) - (dropped ? (qv_wide)count * QV_FIXED_LIMIT : 0));
    }
    qv_wide least = qv_ledger_least(checker, 64 * (uint32_t)first, count, coefficient);
    qv_ledger_add(ledger, least);
    if (mode & QV_LEDGER_HOLD) {
        memcpy(before, coefficient, count * sizeof *before);
        held->input_least[first] = least;
    }
    memset(coefficient, 0, count * sizeof *coefficient);
}

QV_VECTORISED static void substitute_all(struct qv_checker *checker, unsigned mode, uint32_t stop)
{
    struct qv_ledger *ledger = &checker->ledger;
    struct waiting waiting;
    waiting.simd = qv_simd_choose(QV_SIMD_AVX512);
    waiting.rows.count = waiting.end = 0;
    waiting.node = QV_NO_NODE;
    waiting.all = waiting.charged = waiting.largest = 0;
    for (size_t word = ledger->top + 1; word-- > checker->inputs / 64;)
        while (ledger->live[word]) {
            uint32_t v = 64 * (uint32_t)word + 63 - (uint32_t)__builtin_clzll(ledger->live[word]);
            if (v < checker->inputs)
                break;
            if (v < waiting.end)
                add_rows(ledger->coefficient, &waiting);
            int64_t g = ledger->coefficient[v];
            enum qv_role role = checker->variables[v].now.role;
            ledger->live[word] ^= 1ULL << v % 64;
            ledger->coefficient[v] = 0;
            if (v < stop || role == QV_ROLE_INPUT ||
                (mode & QV_LEDGER_ONLY_LINES && stops_here(checker, v)))
                qv_ledger_add(ledger, qv_check_least(checker, v, g));
            else if (role == QV_ROLE_SUM)
                substitute_sum(checker, v, g, &waiting);
            else if (role == QV_ROLE_NEURON)
                substitute_neuron(checker, v, g, mode);
            else
                qv_peak_substitute(checker, v, g, mode & (QV_LEDGER_LINES | QV_LEDGER_ON_TOP));
        }
    add_rows(ledger->coefficient, &waiting);
    size_t words = (checker->inputs + 63) / 64;
    for (size_t first = 0, end = 1; first < words; first = end++) {
        if (!ledger->live[first] && !(mode & QV_LEDGER_HOLD))
            continue;
        while (!(mode & QV_LEDGER_HOLD) && end < words && end < first + 8 && ledger->live[end])
            end++;
        substitute_inputs(checker, first, end, mode);
    }
    memset(ledger->live, 0, words * sizeof *ledger->live);
    ledger->top = 0;
}

bool qv_ledger_finish(struct qv_checker *checker, unsigned mode, uint32_t stop)
{
    struct qv_ledger *ledger = &checker->ledger;
    struct qv_held_bound *held = &checker->held;
    if (mode & QV_LEDGER_HOLD)
        held->stamp = ++checker->clock;
    substitute_all(checker, mode, stop);
    if (mode & QV_LEDGER_HOLD) {
        held->stamp = ledger->spoilt ? 0 : held->stamp;
        held->unit = ledger->unit;
        held->total = ledger->total;
    }
    return !ledger->spoilt && !checker->error->fault;
}
