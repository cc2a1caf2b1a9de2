/* The corpus of real models, which tests use when it lies beside the checkout. */
#ifndef TESTS_SUPPORT_CORPUS_H
#define TESTS_SUPPORT_CORPUS_H

#include <criterion/criterion.h>
#include <unistd.h>

#define CORPUS SOURCE_DIR "/../shared/corpus"

static inline void need_corpus(void)
{
    if (access(CORPUS, R_OK) != 0)
        cr_skip_test("the corpus is not there");
}

#endif
