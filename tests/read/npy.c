#include "read/npy.h"
#include "read/sample_files.h"

TestSuite(npy, .init = scratch_enter, .fini = scratch_leave);

static const struct {
    const char *path;
    enum qv_type type;
} plain[] = {{SAMPLES "i1.npy", QV_INT8},    {SAMPLES "u1.npy", QV_UINT8},
             {SAMPLES "i2.npy", QV_INT16},   {SAMPLES "u2.npy", QV_UINT16},
             {SAMPLES "i4.npy", QV_INT32},   {SAMPLES "u4.npy", QV_UINT32},
             {SAMPLES "i8.npy", QV_INT64},   {SAMPLES "u8.npy", QV_UINT64},
             {SAMPLES "f4.npy", QV_FLOAT32}, {SAMPLES "f8.npy", QV_FLOAT64}};

static struct qv_array array_from(const char *path, enum qv_type type)
{
    struct qv_error error = {0};
    struct qv_array array;
    cr_assert(qv_npy_read(path, &array, &error), "%s", error.message);
    cr_assert_eq(array.type, type, "%s", path);
    return array;
}

static void expect_file(const char *path, enum qv_type type)
{
    struct qv_array array = array_from(path, type);
    expect_fixture(&array, "(2, 3, 4)", path);
    qv_array_release(&array);
}

Test(npy, reads_every_type_and_order)
{
    for (size_t k = 0; k < QV_COUNT(plain); k++)
        expect_file(plain[k].path, plain[k].type);
    expect_file(SAMPLES "f2.npy", QV_FLOAT32);
    expect_file(SAMPLES "f2_big_fortran.npy", QV_FLOAT32);
    expect_file(SAMPLES "i2_big_fortran.npy", QV_INT16);
    expect_file(SAMPLES "f8_big_fortran.npy", QV_FLOAT64);
    expect_file(SAMPLES "u1_version_3.npy", QV_UINT8);
}

Test(npy, widens_booleans_and_halves)
{
    struct qv_array array = array_from(SAMPLES "odd_values.npy", QV_UINT8);
    for (size_t i = 0; i < 24; i++)
        cr_expect_eq(qv_array_at(&array, i), i % 2 == 0);
    qv_array_release(&array);

    array = array_from(SAMPLES "half_edges.npy", QV_FLOAT32);
    const double expected[] = {0x1p-24, -65504, 1364 * 0x1p-12, INFINITY};
    for (size_t i = 0; i < QV_COUNT(expected); i++)
        cr_expect_eq(qv_array_at(&array, i), expected[i]);
    cr_expect(isnan(qv_array_at(&array, 4)));
    qv_array_release(&array);
}

Test(npy, writes_the_bytes_that_numpy_writes)
{
    for (size_t k = 0; k < QV_COUNT(plain); k++) {
        struct qv_error error = {0};
        struct qv_array array = array_from(plain[k].path, plain[k].type);
        cr_assert(qv_npy_write("copy.npy", &array, &error));
        struct qv_bytes ours = bytes_of("copy.npy");
        struct qv_bytes theirs = bytes_of(plain[k].path);
        cr_expect(ours.size == theirs.size && memcmp(ours.data, theirs.data, ours.size) == 0);
        expect_failure(qv_npy_write("/dev/full", &array, &error), &error, "No space");
        qv_file_release(&ours);
        qv_file_release(&theirs);
        qv_array_release(&array);
    }
}

static void expect_header_refused(const char *shape, const char *words)
{
    char text[256];
    int size = snprintf(text, sizeof text, "\x93NUMPY\1%c%c%c%-100s....", 0, 100, 0, shape);
    write_bytes("bad.npy", text, (size_t)size);
    expect_samples_refused("bad.npy", 1, words);
}

#define HEADER(shape) "{'descr': '|u1', 'fortran_order': False, 'shape': " shape "}"

Test(npy, names_what_is_wrong)
{
    expect_samples_refused(SAMPLES "complex.npy", 1, "neither integers");
    expect_samples_refused(SAMPLES "text.npy", 1, "holds text");
    expect_samples_refused(SAMPLES "records.npy", 1, "named fields");
    expect_header_refused(HEADER("(100000, 100000)"), "bad.npy: truncated");
    expect_header_refused(HEADER("(4294967296, 4294967296, 4)"), "truncated");
    expect_header_refused(HEADER("(3,)"), "1 more bytes");
    expect_header_refused(HEADER("(1,1,1,1,1,1,1,1,4)"), "more than 8 axes");
    expect_header_refused(HEADER("(-4,)"), "'shape' is corrupt");
    expect_header_refused("{'descr': '|O', 'fortran_order': False, 'shape': (4,)}", "pickled");
}
