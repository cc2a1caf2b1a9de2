/* Sample files that are too large to be held in memory. */
#include "cli/shell.h"
#include "read/samples.h"

#include <zip.h>

TestSuite(store, .init = write_duels, .fini = scratch_leave);

enum { WIDTH = 1024, ROWS = 384, VALUES = WIDTH * ROWS };

static double value_at(size_t i)
{
    return (double)(i * 7 % 101);
}

static void expect_samples(const char *path, enum qv_type type, double last)
{
    struct qv_samples samples;
    struct qv_error error = {0};
    cr_assert(qv_samples_read(path, WIDTH, &samples, &error), "%s", error.message);
    cr_expect(samples.store.on_disk, "%s is held in memory", path);
    cr_assert(samples.values.type == type && samples.values.shape.axis[0] == ROWS, "%s", path);
    size_t wrong = 0;
    for (size_t i = 0; i + 1 < VALUES; i++)
        wrong += qv_array_at(&samples.values, i) != value_at(i);
    cr_expect_eq(wrong, 0, "%s", path);
    double room;
    double found;
    size_t size = qv_type_size(type);
    const char *end = (const char *)samples.values.data + (VALUES - 1) * size;
    qv_type_load(type, qv_store_view(&samples.store, end, size, &room), 1, &found);
    cr_expect_eq(found, last, "%s", path);
    qv_samples_release(&samples);
}

static void write_csv(const char *path, double last)
{
    FILE *file = fopen(path, "w");
    for (size_t i = 0; i + 1 < VALUES; i++)
        fprintf(file, "%d%c", (int)value_at(i), (i + 1) % WIDTH ? ',' : '\n');
    fprintf(file, "%g", last);
    fclose(file);
}

Test(store, every_container_keeps_its_values)
{
    static double values[VALUES];
    for (size_t i = 0; i < VALUES; i++)
        values[i] = value_at(i);
    double last = values[VALUES - 1];
    scratch_npy("a.npy", QV_INT16, (struct qv_shape){2, {ROWS, WIDTH}}, values);
    write_csv("a.csv", last);
    assert_shell("gzip -1k a.npy; mkdir parts; split -l 100 a.csv parts/\n"
                 "printf '\\0\\0\\10\\2\\0\\0\\1\\200\\0\\0\\4\\0' >a.idx");
    FILE *idx = fopen("a.idx", "a");
    for (size_t i = 0; i < VALUES; i++)
        fputc((int)values[i], idx);
    fclose(idx);
    zip_t *zip = zip_open("a.npz", ZIP_CREATE, NULL);
    zip_file_add(zip, "x.npy", zip_source_file(zip, "a.npy", 0, -1), 0);
    cr_assert_eq(zip_close(zip), 0);
    expect_samples("a.npy", QV_INT16, last);
    expect_samples("a.npy.gz", QV_INT16, last);
    expect_samples("a.npz", QV_INT16, last);
    expect_samples("a.idx", QV_UINT8, last);
    expect_samples("a.csv", QV_INT8, last);
    expect_samples("parts", QV_INT8, last);
}

Test(store, a_late_fraction_widens_what_was_stored)
{
    write_csv("a.csv", 0.5);
    expect_samples("a.csv", QV_FLOAT64, 0.5);
}

/* The run stalls on its table, which is read only once the file is changed. */
Test(store, a_file_that_changes_under_a_run_stops_it)
{
    enum { MANY = 140000 };
    static double values[2 * MANY];
    write_rows("many.npy", QV_INT8, MANY, values);
    assert_shell(
        "mkfifo table; qverify int8.qnn --inputs many.npy --eps 0 --jobs 1 >table 2>message &\n"
        "exec 3<table; read -r <&3; : >many.npy; cat <&3 >/dev/null\n"
        "wait $! || test $? = 3; grep 'many.npy: the file was changed' message");
}
