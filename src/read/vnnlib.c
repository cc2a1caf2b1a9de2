/* The syntax of VNN-LIB: the part of SMT-LIB that states linear conditions on X_i and Y_j. */
#include "read/vnnlib.h"

#include "read/vnnlib_parts.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 1 << 28 };

struct parser {
    struct qv_formula_builder builder;
    const struct qv_vnnlib_model *model;
    const char *at;
    size_t length; /* of the token there; 0 at the end */
    int depth;
    size_t declared_inputs; /* the highest index, plus 1 */
    bool reads_output;
};

#define TOKEN(parser) (int)((parser)->length < 40 ? (parser)->length : 40), (parser)->at

static void next_token(struct parser *parser)
{
    const char *at = parser->at + parser->length;
    while (*(at += strspn(at, " \t\r\n")) == ';')
        at += strcspn(at, "\r\n");
    parser->at = at;
    parser->length = *at == '(' || *at == ')' ? 1 : strcspn(at, " \t\r\n();");
}

static bool at_token(const struct parser *parser, const char *token)
{
    return parser->length == strlen(token) && memcmp(parser->at, token, parser->length) == 0;
}

static bool accept(struct parser *parser, const char *token)
{
    bool found = at_token(parser, token);
    if (found)
        next_token(parser);
    return found;
}

static bool unexpected(struct parser *parser, const char *expected)
{
    if (!parser->length)
        return qv_fail(parser->builder.error, "the file ends where %s should follow", expected);
    return qv_fail(parser->builder.error, "expected %s, not \"%.*s\"", expected, TOKEN(parser));
}

static bool open_list(struct parser *parser)
{
    if (++parser->depth > QV_MOST_NESTING)
        return qv_fail(parser->builder.error, "nested more than %d deep", QV_MOST_NESTING);
    return accept(parser, "(") || unexpected(parser, "'('");
}

static bool close_list(struct parser *parser)
{
    parser->depth--;
    return accept(parser, ")") || unexpected(parser, "')'");
}

static bool at_variable(const struct parser *parser)
{
    const char *at = parser->at;
    return parser->length > 2 && (*at == 'X' || *at == 'Y') && at[1] == '_' &&
           strspn(at + 2, "0123456789") == parser->length - 2;
}

static bool parse_variable(struct parser *parser, bool *input, size_t *index)
{
    *input = *parser->at == 'X';
    *index = strtoull(parser->at + 2, NULL, 10);
    size_t count = *input ? parser->model->input_count : parser->model->output_count;
    if (*index >= count)
        return qv_fail(parser->builder.error, "%.*s does not exist: the model has %zu %s",
                       TOKEN(parser), count, *input ? "inputs" : "outputs");
    next_token(parser);
    return true;
}

static bool parse_operand(struct parser *parser)
{
    struct qv_formula_builder *builder = &parser->builder;
    if (at_variable(parser)) {
        bool input;
        size_t index;
        parser->reads_output |= *parser->at == 'Y';
        return parse_variable(parser, &input, &index) &&
               qv_linear_push_variable(&builder->linear, input, index, builder->error);
    }
    struct qv_decimal number;
    if (qv_decimal_scan(parser->at, false, &number) != parser->at + parser->length)
        return unexpected(parser, "a number, X_i or Y_j");
    if (!qv_linear_push_number(&builder->linear, &number, builder->error))
        return false;
    next_token(parser);
    return true;
}

static bool parse_term(struct parser *parser)
{
    if (!at_token(parser, "("))
        return parse_operand(parser);
    if (!open_list(parser))
        return false;
    char operation = *parser->at;
    if (parser->length != 1 || !strchr("+-*/", operation))
        return unexpected(parser, "+, -, * or /");
    next_token(parser);
    struct qv_linear *linear = &parser->builder.linear;
    size_t from = linear->count;
    if (!parse_term(parser))
        return false;
    if (operation == '-' && at_token(parser, ")"))
        qv_linear_negate(linear, from);
    while (!at_token(parser, ")")) {
        size_t right = linear->count;
        if (!parse_term(parser))
            return false;
        if (operation == '-')
            qv_linear_negate(linear, right);
        else if (operation != '+' &&
                 !qv_linear_multiply(linear, from, right, operation == '/', parser->builder.error))
            return false;
    }
    return close_list(parser);
}

/* (<= a b c) says a <= b and b <= c. "distinct" is no such chain, so it takes two terms only. */
static bool parse_chain(struct parser *parser, enum qv_relation relation, bool negated,
                        struct qv_formula *parent)
{
    struct qv_formula_builder *builder = &parser->builder;
    struct qv_formula *chain = NULL;
    if (!parse_term(parser))
        return false;
    for (struct qv_run left = {0, builder->linear.count}, right;; left = right) {
        if (!parse_term(parser))
            return false;
        right = (struct qv_run){left.to, builder->linear.count};
        struct qv_formula *link = qv_formula_compare(builder, left, relation, right, negated);
        bool last = at_token(parser, ")") || relation == QV_UNEQUAL;
        if (last)
            builder->linear.count = 0;
        if (last && !chain)
            return qv_formula_add(parent, link);
        chain = chain ? chain : qv_formula_group(builder, !negated);
        if (!chain || !qv_formula_add(chain, link))
            return false;
        if (last)
            return qv_formula_add(parent, chain);
    }
}

static bool parse_formula(struct parser *parser, bool negated, struct qv_formula *parent);

static bool parse_group(struct parser *parser, bool all, bool negated, struct qv_formula *parent)
{
    struct qv_formula *joined = qv_formula_group(&parser->builder, all != negated);
    do {
        if (!joined || !parse_formula(parser, negated, joined))
            return false;
    } while (!at_token(parser, ")"));
    return qv_formula_add(parent, joined);
}

static bool parse_implication(struct parser *parser, bool negated, struct qv_formula *parent)
{
    struct qv_formula *joined = qv_formula_group(&parser->builder, negated);
    return joined && parse_formula(parser, !negated, joined) &&
           parse_formula(parser, negated, joined) && qv_formula_add(parent, joined);
}

static bool parse_application(struct parser *parser, bool negated, struct qv_formula *parent)
{
    static const struct {
        const char *token;
        enum qv_relation relation;
    } relations[] = {{"<=", QV_AT_MOST}, {">=", QV_AT_LEAST},     {"<", QV_LESS},
                     {">", QV_GREATER},  {"=", QV_EQUAL},         {"==", QV_EQUAL},
                     {"!=", QV_UNEQUAL}, {"distinct", QV_UNEQUAL}};
    for (size_t k = 0; k < QV_COUNT(relations); k++)
        if (accept(parser, relations[k].token))
            return parse_chain(parser, relations[k].relation, negated, parent);
    if (accept(parser, "and"))
        return parse_group(parser, true, negated, parent);
    if (accept(parser, "or"))
        return parse_group(parser, false, negated, parent);
    if (accept(parser, "not"))
        return parse_formula(parser, !negated, parent);
    if (accept(parser, "=>"))
        return parse_implication(parser, negated, parent);
    return unexpected(parser, "and, or, not, => or a comparison");
}

static bool parse_formula(struct parser *parser, bool negated, struct qv_formula *parent)
{
    bool truth = at_token(parser, "true");
    if (accept(parser, "true") || accept(parser, "false"))
        return qv_formula_add(parent, qv_formula_group(&parser->builder, truth != negated));
    return open_list(parser) && parse_application(parser, negated, parent) && close_list(parser);
}

/* A function of no arguments is a constant by another name. */
static bool parse_declaration(struct parser *parser, bool function)
{
    bool input;
    size_t index;
    if (!at_variable(parser))
        return unexpected(parser, "X_i or Y_j");
    if (!parse_variable(parser, &input, &index) ||
        (function && !(open_list(parser) && close_list(parser))))
        return false;
    if (input && index >= parser->declared_inputs)
        parser->declared_inputs = index + 1;
    bool whole = input && qv_type_integer(parser->model->input_type);
    return accept(parser, "Real") || (whole && accept(parser, "Int")) || unexpected(parser, "Real");
}

static bool parse_command(struct parser *parser, struct qv_formula *assertions)
{
    if (accept(parser, "assert"))
        return parse_formula(parser, false, assertions);
    if (accept(parser, "declare-const"))
        return parse_declaration(parser, false);
    if (accept(parser, "declare-fun"))
        return parse_declaration(parser, true);
    if (accept(parser, "set-logic")) {
        next_token(parser);
        return true;
    }
    if (at_token(parser, "vnnlib-version") || at_token(parser, "declare-network"))
        return qv_fail(parser->builder.error,
                       "VNN-LIB 2 is not supported; use version 1, which declares X_i and Y_j");
    return accept(parser, "check-sat") || accept(parser, "get-model") || accept(parser, "exit") ||
           unexpected(parser, "declare-const or assert");
}

static size_t line_of(const char *text, const char *at)
{
    size_t line = 1;
    for (; text < at; text++)
        line += *text == '\n' || (*text == '\r' && text[1] != '\n');
    return line;
}

static bool parse_file(struct parser *parser, struct qv_bytes bytes, struct qv_vnnlib *vnnlib)
{
    struct qv_error *error = parser->builder.error;
    const char *text = (const char *)bytes.data;
    if (strlen(text) != bytes.size)
        return qv_fail(error, "not a VNN-LIB file: it is not ASCII or UTF-8 text");
    struct qv_formula *assertions = qv_formula_group(&parser->builder, true);
    if (!assertions)
        return false;
    parser->at = text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3);
    for (next_token(parser); parser->length;)
        if (!open_list(parser) || !parse_command(parser, assertions) || !close_list(parser))
            return qv_fail_in(error, "line %zu", line_of(text, parser->at));
    if (parser->declared_inputs && parser->declared_inputs != parser->model->input_count)
        return qv_fail(error, "declares %zu inputs, but the model has %zu", parser->declared_inputs,
                       parser->model->input_count);
    if (!parser->reads_output)
        return qv_fail(error, "asserts nothing about any output Y_j; is the file cut short?");
    return qv_vnnlib_find_parts(&parser->builder, assertions, parser->model, vnnlib);
}

bool qv_vnnlib_parse(struct qv_bytes text, const struct qv_vnnlib_model *model,
                     struct qv_vnnlib *vnnlib, struct qv_error *error)
{
    *vnnlib = (struct qv_vnnlib){0};
    struct parser parser = {.builder = {.kept = &vnnlib->arena, .bounds = true, .error = error},
                            .model = model};
    bool parsed = parse_file(&parser, text, vnnlib);
    qv_formula_release(&parser.builder);
    if (!parsed)
        qv_vnnlib_release(vnnlib);
    return parsed;
}

bool qv_vnnlib_read(const char *path, const struct qv_vnnlib_model *model, struct qv_vnnlib *vnnlib,
                    struct qv_error *error)
{
    *vnnlib = (struct qv_vnnlib){0};
    struct qv_bytes text;
    if (!qv_file_read(path, MOST_BYTES, &text, error))
        return false;
    bool parsed = qv_vnnlib_parse(text, model, vnnlib, error);
    qv_file_release(&text);
    return parsed || qv_fail_in(error, "%s", path);
}

void qv_vnnlib_release(struct qv_vnnlib *vnnlib)
{
    qv_arena_release(&vnnlib->arena);
    *vnnlib = (struct qv_vnnlib){0};
}
