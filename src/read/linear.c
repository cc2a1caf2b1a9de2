#include "read/linear.h"

#include <gmp.h>
#include <stdlib.h>

/* These keep the time and memory of exact arithmetic in proportion. */
enum { MOST_ADDENDS = 1 << 18, MOST_WORK = 1 << 22, MOST_BITS = 3000, MOST_EXPONENT = 400 };

/* Inputs are numbered before outputs, and the constant sorts last. */
static const uint64_t first_output = (uint64_t)1 << 32;
static const uint64_t no_variable = UINT64_MAX;

struct qv_linear_addend {
    uint64_t variable;
    mpq_t weight;
};

/* Every operation on a weight passes through here. */
static bool account(struct qv_linear *linear, mpq_srcptr weight, struct qv_error *error)
{
    size_t limbs = mpz_size(mpq_numref(weight)) + mpz_size(mpq_denref(weight));
    if (limbs * GMP_NUMB_BITS > MOST_BITS)
        return qv_fail(error, "a number needs more than %d bits to be held exactly", MOST_BITS);
    linear->work += 1 + limbs / 4;
    return linear->work <= MOST_WORK ||
           qv_fail(error, "the property has more than %d arithmetic operations", MOST_WORK);
}

/* The weight is left over from an earlier use. */
static struct qv_linear_addend *push(struct qv_linear *linear, uint64_t variable,
                                     struct qv_error *error)
{
    if (linear->count == MOST_ADDENDS) {
        qv_error_set(error, QV_FAULT_INPUT, "a comparison has more than %d terms",
                     MOST_ADDENDS / 2);
        return NULL;
    }
    if (linear->count == linear->capacity) {
        size_t capacity = linear->capacity ? 2 * linear->capacity : 8;
        struct qv_linear_addend *addends = realloc(linear->addends, capacity * sizeof *addends);
        if (!addends) {
            (void)qv_fail_memory(error);
            return NULL;
        }
        linear->addends = addends;
        for (; linear->capacity < capacity; linear->capacity++)
            mpq_init(addends[linear->capacity].weight);
    }
    linear->addends[linear->count].variable = variable;
    return &linear->addends[linear->count++];
}

bool qv_linear_push_number(struct qv_linear *linear, const struct qv_decimal *number,
                           struct qv_error *error)
{
    if (abs(number->exponent + (int)number->count) > MOST_EXPONENT)
        return qv_fail(error, "a number's exponent is beyond %d", MOST_EXPONENT);
    struct qv_linear_addend *addend = push(linear, no_variable, error);
    if (!addend)
        return false;
    mpz_ptr numerator = mpq_numref(addend->weight);
    mpz_ptr denominator = mpq_denref(addend->weight);
    mpz_set_str(numerator, number->count ? number->digits : "0", 10);
    mpz_ui_pow_ui(denominator, 10, (unsigned long)abs(number->exponent));
    if (number->exponent > 0) {
        mpz_mul(numerator, numerator, denominator);
        mpz_set_ui(denominator, 1);
    }
    if (number->negative)
        mpz_neg(numerator, numerator);
    mpq_canonicalize(addend->weight);
    return account(linear, addend->weight, error);
}

bool qv_linear_push_variable(struct qv_linear *linear, bool input, size_t index,
                             struct qv_error *error)
{
    struct qv_linear_addend *addend = push(linear, index + (input ? 0 : first_output), error);
    if (addend)
        mpq_set_ui(addend->weight, 1, 1);
    return addend && account(linear, addend->weight, error);
}

void qv_linear_negate(struct qv_linear *linear, size_t from)
{
    for (size_t k = from; k < linear->count; k++)
        mpq_neg(linear->addends[k].weight, linear->addends[k].weight);
    linear->work += (linear->count - from) / 16;
}

static void swap(struct qv_linear_addend *a, struct qv_linear_addend *b)
{
    struct qv_linear_addend held = *a;
    *a = *b;
    *b = held;
}

static bool is_constant(const struct qv_linear *linear, struct qv_run run)
{
    for (size_t k = run.from; k < run.to; k++)
        if (linear->addends[k].variable != no_variable)
            return false;
    return true;
}

static bool scale(struct qv_linear *linear, size_t from, mpq_srcptr factor, struct qv_error *error)
{
    for (size_t k = from; k < linear->count; k++) {
        mpq_mul(linear->addends[k].weight, linear->addends[k].weight, factor);
        if (!account(linear, linear->addends[k].weight, error))
            return false;
    }
    return true;
}

/* Adds a constant expression to `sum` and takes it off the stack. */
static bool take_constant(struct qv_linear *linear, struct qv_run run, mpq_t sum,
                          struct qv_error *error)
{
    for (size_t k = run.from; k < run.to; k++) {
        mpq_add(sum, sum, linear->addends[k].weight);
        if (!account(linear, sum, error))
            return false;
    }
    for (size_t k = run.to; k < linear->count; k++)
        swap(&linear->addends[k - (run.to - run.from)], &linear->addends[k]);
    linear->count -= run.to - run.from;
    return true;
}

bool qv_linear_multiply(struct qv_linear *linear, size_t left, size_t right, bool divide,
                        struct qv_error *error)
{
    struct qv_run constant = {right, linear->count};
    if (!divide && !is_constant(linear, constant))
        constant = (struct qv_run){left, right};
    if (!is_constant(linear, constant))
        return qv_fail(error, "%s is not linear",
                       divide ? "division by a variable" : "a product of variables");
    mpq_t factor;
    mpq_init(factor);
    bool done = take_constant(linear, constant, factor, error) &&
                (!divide || mpq_sgn(factor) != 0 || qv_fail(error, "division by zero"));
    if (done && divide)
        mpq_inv(factor, factor);
    done = done && scale(linear, left, factor, error);
    mpq_clear(factor);
    return done;
}

/* Rounds down. Beyond the doubles the result is infinite. */
static struct qv_edge edge_of(mpq_srcptr value)
{
    struct qv_edge edge = {mpq_get_d(value), 0};
    mpq_t rest;
    mpq_init(rest);
    while (isfinite(edge.down)) {
        mpq_set_d(rest, edge.down);
        mpq_sub(rest, value, rest);
        if (mpq_sgn(rest) >= 0)
            break;
        edge.down = nextafter(edge.down, -INFINITY);
    }
    if (mpq_sgn(rest) > 0)
        edge.rest = qv_max(mpq_get_d(rest), DBL_TRUE_MIN);
    mpq_clear(rest);
    return edge;
}

static bool push_copy(struct qv_linear *linear, struct qv_run run, struct qv_error *error)
{
    for (size_t k = run.from; k < run.to; k++) {
        struct qv_linear_addend *copy = push(linear, linear->addends[k].variable, error);
        if (!copy)
            return false;
        mpq_set(copy->weight, linear->addends[k].weight);
    }
    return true;
}

static int by_variable(const void *left, const void *right)
{
    uint64_t a = ((const struct qv_linear_addend *)left)->variable;
    uint64_t b = ((const struct qv_linear_addend *)right)->variable;
    return (a > b) - (a < b);
}

/* Leaves one addend for each variable that does not cancel, and then the constant. */
static bool collect(struct qv_linear *linear, size_t from, struct qv_error *error)
{
    struct qv_linear_addend *zero = push(linear, no_variable, error);
    if (!zero)
        return false;
    mpq_set_ui(zero->weight, 0, 1);
    struct qv_linear_addend *addends = linear->addends;
    qsort(addends + from, linear->count - from, sizeof *addends, by_variable);
    size_t last = from;
    for (size_t k = from + 1; k < linear->count; k++) {
        if (addends[k].variable != addends[last].variable) {
            last += mpq_sgn(addends[last].weight) != 0;
            swap(&addends[last], &addends[k]);
            continue;
        }
        mpq_add(addends[last].weight, addends[last].weight, addends[k].weight);
        if (!account(linear, addends[last].weight, error))
            return false;
    }
    linear->count = last + 1;
    return true;
}

/* The factor that makes the weights whole numbers with no common divisor. False if those, or the
 * factor itself, grow too large. */
static bool find_whole_factor(const struct qv_linear *linear, struct qv_run run, mpq_t factor)
{
    mpz_set_ui(mpq_numref(factor), 1);
    mpz_set_ui(mpq_denref(factor), 0);
    for (size_t k = run.from; k < run.to; k++) {
        mpz_lcm(mpq_numref(factor), mpq_numref(factor), mpq_denref(linear->addends[k].weight));
        mpz_gcd(mpq_denref(factor), mpq_denref(factor), mpq_numref(linear->addends[k].weight));
        if (mpz_sizeinbase(mpq_numref(factor), 2) > MOST_BITS)
            return false;
    }
    mpq_t whole;
    mpq_init(whole);
    bool fits = true;
    for (size_t k = run.from; fits && k < run.to; k++) {
        mpq_mul(whole, linear->addends[k].weight, factor);
        fits = mpz_sizeinbase(mpq_numref(whole), 2) <= DBL_MANT_DIG;
    }
    mpq_clear(whole);
    return fits;
}

/* A lone weight becomes 1 or -1, so that the constant is a threshold on the variable itself. */
static bool make_weights_doubles(struct qv_linear *linear, struct qv_run run,
                                 struct qv_error *error)
{
    bool lone = run.to - run.from == 1;
    bool doubles = !lone;
    for (size_t k = run.from; doubles && k < run.to; k++)
        doubles = edge_of(linear->addends[k].weight).rest == 0;
    if (doubles)
        return true;
    mpq_t factor;
    mpq_init(factor);
    bool found = find_whole_factor(linear, run, factor);
    /* A power of two keeps them doubles, and brings large ones back to the size that was given. */
    size_t up = mpz_sizeinbase(mpq_numref(factor), 2);
    size_t down = mpz_sizeinbase(mpq_denref(factor), 2);
    if (found && !lone && up > down + 10)
        mpq_div_2exp(factor, factor, up - down);
    bool done = !found || scale(linear, run.from, factor, error);
    mpq_clear(factor);
    return done;
}

static bool check_weights(const struct qv_linear *linear, size_t from, struct qv_error *error)
{
    for (size_t k = from; k < linear->count; k++) {
        double size = fabs(mpq_get_d(linear->addends[k].weight));
        if (size < 1e-100 || size > 1e100)
            return qv_fail(error, "a weight's magnitude is outside 1e-100 to 1e100");
    }
    return true;
}

bool qv_linear_difference(struct qv_linear *linear, struct qv_run smaller, struct qv_run larger,
                          struct qv_edge *constant, struct qv_error *error)
{
    size_t from = linear->count;
    if (!push_copy(linear, larger, error))
        return false;
    qv_linear_negate(linear, from);
    if (!push_copy(linear, smaller, error) || !collect(linear, from, error) ||
        !make_weights_doubles(linear, (struct qv_run){from, linear->count - 1}, error))
        return false;
    *constant = edge_of(linear->addends[--linear->count].weight);
    if (!isfinite(constant->down))
        return qv_fail(error, "a constant is beyond the range of a double");
    return check_weights(linear, from, error);
}

bool qv_linear_reduce(struct qv_linear *linear, double *above, double *below, double *constant,
                      struct qv_error *error)
{
    const double small = 0x1p20;
    if (!collect(linear, 0, error))
        return false;
    struct qv_summand last = qv_linear_summand(linear, --linear->count);
    *constant = last.weight;
    *above = *below = 1;
    if (!isfinite(*constant))
        return qv_fail(error, "a constant is beyond the range of a double");
    if (!linear->count || !check_weights(linear, 0, error))
        return !linear->count;
    mpq_t factor;
    mpq_init(factor);
    bool found = find_whole_factor(linear, (struct qv_run){0, linear->count}, factor) &&
                 mpz_sizeinbase(mpq_numref(factor), 2) <= DBL_MANT_DIG &&
                 mpz_sizeinbase(mpq_denref(factor), 2) <= DBL_MANT_DIG;
    for (size_t k = 0; found && k < linear->count; k++)
        found = fabs(mpq_get_d(linear->addends[k].weight)) * mpq_get_d(factor) <= small;
    if (found) {
        *above = mpz_get_d(mpq_numref(factor));
        *below = mpz_get_d(mpq_denref(factor));
    }
    bool done = !found || scale(linear, 0, factor, error);
    mpq_clear(factor);
    return done;
}

struct qv_summand qv_linear_summand(const struct qv_linear *linear, size_t position)
{
    const struct qv_linear_addend *addend = &linear->addends[position];
    struct qv_edge weight = edge_of(addend->weight);
    double up = nextafter(weight.down, INFINITY);
    return (struct qv_summand){
        addend->variable<first_output, (uint32_t)addend->variable, 2 * weight.rest> up - weight.down
            ? up
            : weight.down};
}

void qv_linear_release(struct qv_linear *linear)
{
    for (size_t k = 0; k < linear->capacity; k++)
        mpq_clear(linear->addends[k].weight);
    free(linear->addends);
    *linear = (struct qv_linear){0};
}
