/*  any:        all { ("or" | "||") all }
 *  all:        condition { ("and" | "&&") condition }
 *  condition:  ("not" | "!") condition  |  "(" any ")"  |  sum relation sum { relation sum }
 *  sum:        product { ("+" | "-") product }
 *  product:    factor { ["*" | "/"] factor }
 *  factor:     ("+" | "-") factor  |  "(" sum ")"  |  number  |  ("x" | "y") "[" index "]"
 */
#include "read/assertion.h"

#include "read/formula.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct parser {
    struct qv_formula_builder builder;
    const char *at;
    size_t input_count, output_count;
    bool wanted; /* the cases are those in which the texts hold, not those that break them */
    int depth;
};

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
    return *parser->at;
}

static bool accept(struct parser *parser, const char *token)
{
    size_t length = strlen(token);
    if (peek(parser) != *token || strncmp(parser->at, token, length) != 0 ||
        (isalpha((unsigned char)*token) && isalpha((unsigned char)parser->at[length])))
        return false;
    parser->at += length;
    return true;
}

static bool expect(struct parser *parser, const char *token)
{
    return accept(parser, token) || qv_fail(parser->builder.error, "expected '%s'", token);
}

static bool descend(struct parser *parser)
{
    return ++parser->depth <= QV_MOST_NESTING ||
           qv_fail(parser->builder.error, "nested more than %d deep", QV_MOST_NESTING);
}

static bool at_variable(struct parser *parser)
{
    return peek(parser) && strchr("xyXY", *parser->at);
}

static bool parse_variable(struct parser *parser)
{
    struct qv_error *error = parser->builder.error;
    char letter = *parser->at++;
    bool input = letter == 'x' || letter == 'X';
    size_t count = input ? parser->input_count : parser->output_count;
    if (!accept(parser, "[") || !qv_is_digit(peek(parser)))
        return qv_fail(error, "expected an index from 0, as in %c[0]", letter);
    char *end;
    size_t index = strtoull(parser->at, &end, 10);
    if (index >= count)
        return qv_fail(error, "the model's %s are %c[0] to %c[%zu]", input ? "inputs" : "outputs",
                       letter, letter, count - 1);
    parser->at = end;
    return expect(parser, "]") &&
           qv_linear_push_variable(&parser->builder.linear, input, index, error);
}

static bool parse_number(struct parser *parser)
{
    struct qv_decimal number;
    const char *end = qv_decimal_scan(parser->at, false, &number);
    if (!end)
        return qv_fail(parser->builder.error, "expected a number, y[i] or x[i]");
    if (!qv_linear_push_number(&parser->builder.linear, &number, parser->builder.error))
        return false;
    parser->at = end;
    return true;
}

static bool parse_sum(struct parser *parser);

static bool parse_factor(struct parser *parser)
{
    size_t from = parser->builder.linear.count;
    bool negative = false;
    while (peek(parser) == '-' || *parser->at == '+')
        negative ^= *parser->at++ == '-';
    bool parsed;
    if (accept(parser, "(")) {
        parsed = descend(parser) && parse_sum(parser) && expect(parser, ")");
        parser->depth--;
    } else {
        parsed = at_variable(parser) ? parse_variable(parser) : parse_number(parser);
    }
    if (parsed && negative)
        qv_linear_negate(&parser->builder.linear, from);
    return parsed;
}

static bool parse_product(struct parser *parser)
{
    struct qv_linear *linear = &parser->builder.linear;
    size_t from = linear->count;
    if (!parse_factor(parser))
        return false;
    for (;;) {
        bool divide = accept(parser, "/");
        if (!divide && !accept(parser, "*") && !at_variable(parser))
            return true;
        size_t right = linear->count;
        if (!parse_factor(parser) ||
            !qv_linear_multiply(linear, from, right, divide, parser->builder.error))
            return false;
    }
}

/* The sign between two products is read as part of the second. */
static bool parse_sum(struct parser *parser)
{
    do {
        if (!parse_product(parser))
            return false;
    } while (peek(parser) == '+' || *parser->at == '-');
    return true;
}

static bool accept_relation(struct parser *parser, enum qv_relation *relation)
{
    static const struct {
        const char *token;
        enum qv_relation relation;
    } relations[] = {{"<=", QV_AT_MOST}, {"<", QV_LESS},  {">=", QV_AT_LEAST}, {">", QV_GREATER},
                     {"==", QV_EQUAL},   {"=", QV_EQUAL}, {"!=", QV_UNEQUAL}};
    for (size_t k = 0; k < QV_COUNT(relations); k++)
        if (accept(parser, relations[k].token)) {
            *relation = relations[k].relation;
            return true;
        }
    return false;
}

static bool parse_chain(struct parser *parser, bool negated, struct qv_formula *parent)
{
    struct qv_formula_builder *builder = &parser->builder;
    struct qv_formula *chain = qv_formula_group(builder, !negated);
    if (!chain || !parse_sum(parser))
        return false;
    struct qv_run left = {0, builder->linear.count};
    enum qv_relation relation;
    if (!accept_relation(parser, &relation))
        return qv_fail(builder->error, "expected a comparison: <=, <, >=, >, == or !=");
    do {
        if (!parse_sum(parser))
            return false;
        struct qv_run right = {left.to, builder->linear.count};
        if (!qv_formula_add(chain, qv_formula_compare(builder, left, relation, right, negated)))
            return false;
        left = right;
    } while (accept_relation(parser, &relation));
    builder->linear.count = 0;
    return qv_formula_add(parent, chain);
}

/* A bracket opens a condition, rather than a sum, if a comparison lies within it. */
static bool opens_condition(const char *at)
{
    for (size_t depth = 0; *at && !strchr("<>=", *at); at++) {
        depth += *at == '(';
        depth -= *at == ')';
        if (depth == 0)
            return false;
    }
    return *at != 0;
}

static bool parse_any(struct parser *parser, bool negated, struct qv_formula *parent);

static bool parse_condition(struct parser *parser, bool negated, struct qv_formula *parent)
{
    while (accept(parser, "not") || accept(parser, "!"))
        negated = !negated;
    if (peek(parser) != '(' || !opens_condition(parser->at))
        return parse_chain(parser, negated, parent);
    parser->at++;
    bool parsed = descend(parser) && parse_any(parser, negated, parent) && expect(parser, ")");
    parser->depth--;
    return parsed;
}

static bool parse_all(struct parser *parser, bool negated, struct qv_formula *parent)
{
    struct qv_formula *joined = qv_formula_group(&parser->builder, !negated);
    do {
        if (!joined || !parse_condition(parser, negated, joined))
            return false;
    } while (accept(parser, "and") || accept(parser, "&&"));
    return qv_formula_add(parent, joined);
}

static bool parse_any(struct parser *parser, bool negated, struct qv_formula *parent)
{
    struct qv_formula *joined = qv_formula_group(&parser->builder, negated);
    do {
        if (!joined || !parse_all(parser, negated, joined))
            return false;
    } while (accept(parser, "or") || accept(parser, "||"));
    return qv_formula_add(parent, joined);
}

static bool parse_text(struct parser *parser, const char *text, struct qv_formula *broken)
{
    struct qv_error *error = parser->builder.error;
    parser->at = text;
    bool parsed = parse_any(parser, !parser->wanted, broken) &&
                  (!peek(parser) || qv_fail(error, "expected an operator, \"and\" or \"or\""));
    return parsed || qv_fail_in(error, "\"%.200s\", column %td", text, parser->at - text + 1);
}

static bool parse_texts(struct parser *parser, const char *const *texts, size_t count,
                        struct qv_property *property)
{
    struct qv_formula_builder *builder = &parser->builder;
    struct qv_formula *broken = qv_formula_group(builder, parser->wanted);
    if (!broken)
        return false;
    for (size_t k = 0; k < count; k++)
        if (!parse_text(parser, texts[k], broken))
            return false;
    size_t cases;
    if (!qv_formula_count_cases(broken, &cases, builder->error))
        return false;
    if (cases == 0)
        return qv_fail(builder->error, "%s whatever the model does",
                       parser->wanted ? "the constraints fail" : "the assertion holds");
    struct qv_violation *violations = QV_NEW(builder->kept, struct qv_violation, cases);
    if (!violations)
        return qv_fail_memory(builder->error);
    for (size_t k = 0; k < cases; k++, qv_formula_next_case(broken)) {
        if (!qv_formula_violation(builder, broken, &violations[k]))
            return false;
        if (violations[k].count == 0 && !parser->wanted)
            return qv_fail(builder->error, "the assertion fails whatever the model does");
    }
    property->violation_count = cases;
    property->violations = violations;
    return true;
}

bool qv_assertions_parse(const char *const *texts, size_t count, size_t input_count,
                         size_t output_count, struct qv_arena *arena, struct qv_property *property,
                         struct qv_error *error)
{
    struct parser parser = {.builder = {.kept = arena, .error = error},
                            .input_count = input_count,
                            .output_count = output_count};
    bool parsed = parse_texts(&parser, texts, count, property);
    qv_formula_release(&parser.builder);
    return parsed;
}

bool qv_constraints_parse(const char *const *texts, size_t count, size_t input_count,
                          size_t output_count, struct qv_arena *arena, struct qv_property *property,
                          struct qv_error *error)
{
    struct parser parser = {.builder = {.kept = arena, .error = error},
                            .input_count = input_count,
                            .output_count = output_count,
                            .wanted = true};
    bool parsed = parse_texts(&parser, texts, count, property);
    qv_formula_release(&parser.builder);
    return parsed;
}

static bool parse_objective(struct parser *parser, const char *text, struct qv_objective *objective)
{
    struct qv_linear *linear = &parser->builder.linear;
    struct qv_error *error = parser->builder.error;
    parser->at = text;
    if (!parse_sum(parser) || (peek(parser) && !qv_fail(error, "expected an operator")))
        return qv_fail_in(error, "\"%.200s\", column %td", text, parser->at - text + 1);
    if (!qv_linear_reduce(linear, &objective->above, &objective->below, &objective->constant,
                          error))
        return false;
    if (!linear->count)
        return qv_fail(error, "\"%.200s\" is constant; it needs some y[j] or x[i]", text);
    struct qv_summand *summands = QV_NEW(parser->builder.kept, struct qv_summand, linear->count);
    for (size_t k = 0; summands && k < linear->count; k++)
        summands[k] = qv_linear_summand(linear, k);
    objective->form = (struct qv_comparison){linear->count, summands, 0, false};
    return summands || qv_fail_memory(error);
}

bool qv_objective_parse(const char *text, size_t input_count, size_t output_count,
                        struct qv_arena *arena, struct qv_objective *objective,
                        struct qv_error *error)
{
    struct parser parser = {.builder = {.kept = arena, .error = error},
                            .input_count = input_count,
                            .output_count = output_count};
    bool parsed = parse_objective(&parser, text, objective);
    qv_formula_release(&parser.builder);
    return parsed;
}
