/* The tokens of a .qnn: words, numbers and quoted text, between blanks and comments.
 *
 * A failure is recorded with its line and ends the text, so later calls give zeros and every loop
 * stops. A caller need only ask qv_scan_ok before it relies on what it has read. */
#ifndef QV_READ_QNN_SCAN_H
#define QV_READ_QNN_SCAN_H

#include "base/arena.h"
#include "base/file.h"

struct qv_word {
    const char *text;
    size_t length;
};

struct qv_scanner {
    const char *at, *end;  /* from the next token on */
    const char *last_word; /* just after the last blank */
    size_t line;           /* of the next token */
    size_t taken_line;     /* of the one before */
    struct qv_error *error;
    struct qv_arena *arena; /* for all that is handed out */

    /* Where lists collect, so that memory follows the text and not the sizes that it claims. */
    double *numbers;
    size_t count, room;
};

struct qv_scanner qv_scan_start(struct qv_bytes bytes, struct qv_arena *arena,
                                struct qv_error *error);
void qv_scan_release(struct qv_scanner *scanner);

static inline bool qv_scan_ok(const struct qv_scanner *scanner)
{
    return scanner->error->fault == QV_FAULT_NONE;
}

/* Puts a line before the failure that was just recorded, and ends the text. */
void qv_scan_stop(struct qv_scanner *scanner, size_t line);
void qv_scan_fail_at(struct qv_scanner *scanner, size_t line, const char *format, ...) QV_PRINTF(3);
#define qv_scan_fail(scanner, ...) qv_scan_fail_at(scanner, (scanner)->taken_line, __VA_ARGS__)

/* Fails on the next token, which is not `what`. */
void qv_scan_expected(struct qv_scanner *scanner, const char *what);

/* Gives back what the arena gave, and fails if that is NULL. */
void *qv_scan_allocated(struct qv_scanner *scanner, void *memory);

bool qv_word_same(struct qv_word a, struct qv_word b);
struct qv_word qv_scan_peek(const struct qv_scanner *scanner);
struct qv_word qv_scan_word(struct qv_scanner *scanner);

/* Takes the next token if it is this word, in any letter case. */
bool qv_scan_accept(struct qv_scanner *scanner, const char *word);

/* Accepts a word that may come once, and marks it in the flags of `given`. */
bool qv_scan_once(struct qv_scanner *scanner, const char *word, unsigned *given, unsigned flag);

/* Takes one of the words that are not NULL and gives its position, or fails and lists them. */
size_t qv_scan_choice(struct qv_scanner *scanner, const char *const *words, size_t count);

/* Quoted text as it is, or a bare word in lower case. */
const char *qv_scan_text(struct qv_scanner *scanner);

bool qv_scan_at_number(const struct qv_scanner *scanner);
double qv_scan_number(struct qv_scanner *scanner);
int64_t qv_scan_whole(struct qv_scanner *scanner, int64_t least, int64_t most);

/* Each of these appends to scanner->numbers and returns how many items it read. A list runs to the
 * next word, a row to the end of its line, and a pair `a:b` adds two numbers. */
size_t qv_scan_list(struct qv_scanner *scanner);
size_t qv_scan_row(struct qv_scanner *scanner);
size_t qv_scan_pairs(struct qv_scanner *scanner);

/* Moves scanner->numbers to the arena. NULL after a failure. */
double *qv_scan_keep(struct qv_scanner *scanner);

/* Appends a copy of an item to an array in the arena, and returns the array. */
void *qv_scan_append(struct qv_scanner *scanner, void *items, size_t *count, const void *item,
                     size_t size);

#endif
