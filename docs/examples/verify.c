/* Verifies the samples that a .qnn carries, as deployed at 4 bits.
 *
 *     cc verify.c $(pkg-config --cflags --libs qverify) -o verify && ./verify model.qnn
 */
#include <qverify.h>
#include <stdio.h>

static int print(const qverify_result *result, void *context)
{
    (void)context;
    printf("row %g: %s, margin at least %g\n", qverify_result_number(result, "index"),
           qverify_result_text(result, "verdict"), qverify_result_number(result, "margin.lower"));
    return 0;
}

int main(int count, char **words)
{
    qverify *handle = count == 2 ? qverify_new() : NULL;
    if (!handle)
        return 1;
    int failed = qverify_load(handle, words[1]) || qverify_set(handle, "bits", "4") ||
                 qverify_verify(handle, print, NULL);
    if (failed)
        fprintf(stderr, "%s\n", qverify_error(handle));
    qverify_free(handle);
    return failed;
}
