#include "cli/models.h"
#include "read/png.h"
#include "read/sample_files.h"
#include "support/corpus.h"

#include <sys/stat.h>
#include <zlib.h>

TestSuite(samples, .init = scratch_enter, .fini = scratch_leave);

static void expect_file(const char *path, const char *shape, enum qv_type type, const char *labels)
{
    struct qv_samples samples = samples_from(path, 12);
    expect_fixture(&samples.values, shape, path);
    cr_expect_eq(samples.values.type, type, "%s", path);
    cr_expect_eq(samples.image, strstr(path, ".png") != NULL);
    expect_labels(samples.labels, labels, path);
    qv_samples_release(&samples);
}

Test(samples, every_container_gives_the_same_values)
{
    expect_file(SAMPLES "u1.idx", "(2, 3, 4)", QV_UINT8, "");
    expect_file(SAMPLES "u1.idx.gz", "(2, 3, 4)", QV_UINT8, "");
    expect_file(SAMPLES "f4.idx", "(2, 3, 4)", QV_FLOAT32, "");
    expect_file(SAMPLES "unnamed.npz", "(2, 3, 4)", QV_UINT8, "20");
    expect_file(SAMPLES "named.npz", "(2, 3, 4)", QV_UINT8, "20");
    expect_file(SAMPLES "splits.npz:x_test", "(2, 3, 4)", QV_UINT8, "20");
    expect_file(SAMPLES "regression.npz", "(2, 3, 4)", QV_UINT8, "");
    expect_file(SAMPLES "savetxt.csv", "(2, 12)", QV_INT8, "");
    expect_file(SAMPLES "labelled.csv", "(2, 12)", QV_INT8, "20");
    expect_file(SAMPLES "spreadsheet.csv", "(2, 12)", QV_INT8, "20");
    expect_file(SAMPLES "grey_gamma.png", "(1, 3, 4, 1)", QV_UINT8, "");
    expect_file(SAMPLES "grey_rgba.png", "(1, 3, 4, 1)", QV_UINT8, "");
    expect_file(SAMPLES "grey_palette.png", "(1, 3, 4, 1)", QV_UINT8, "");
    expect_file(SAMPLES "grey_16.png", "(1, 3, 4, 1)", QV_UINT16, "");
    expect_file(SAMPLES "colour.png", "(1, 2, 2, 3)", QV_UINT8, "");
}

Test(samples, the_first_axis_counts_them_or_is_missing)
{
    struct qv_samples samples = samples_from(SAMPLES "u1.npy", 24);
    expect_fixture(&samples.values, "(1, 2, 3, 4)", "one sample");
    qv_samples_release(&samples);
    expect_samples_refused(SAMPLES "u1.npy", 4, "has shape (2, 3, 4), but the model takes 4");
    scratch_npy("none.npy", QV_INT8, (struct qv_shape){2, {0, 4}}, NULL);
    expect_samples_refused("none.npy", 4, "holds no samples");
}

Test(samples, names_what_is_wrong)
{
    expect_samples_refused(SAMPLES "splits.npz", 12, "x_train, y_train, x_test, y_test");
    expect_samples_refused(SAMPLES "splits.npz:x_val", 12, "no array named x_val");
    expect_samples_refused(SAMPLES "u1.npy:x", 12, "only a .npz or a CSV");
    expect_samples_refused(SAMPLES "colour.png", 4, "in colour");
    expect_samples_refused(SAMPLES "colour.png", 784, "2 wide and 2 high");
    expect_samples_refused(SAMPLES "transparent.png", 12, "transparent");
    expect_samples_refused(SAMPLES "grey_gamma.png", 48, "has 1 channels");
    expect_samples_refused("absent.npy", 12, "absent.npy: No such file");
    write_bytes("photo.jpg", "\xff\xd8\xff\xe0\0\x10JFIF", 10);
    expect_samples_refused("photo.jpg", 12, "not a .npy, .npz, IDX, CSV or PNG");
    write_bytes("huge.idx", "\0\0\x08\x02\xff\xff\xff\xff\xff\xff\xff\xff", 12);
    expect_samples_refused("huge.idx", 12, "truncated");
}

Test(samples, every_truncation_is_refused)
{
    const char *paths[] = {SAMPLES "f4.npy", SAMPLES "f4.idx", SAMPLES "named.npz",
                           SAMPLES "colour.png"};
    for (size_t k = 0; k < QV_COUNT(paths); k++) {
        struct qv_bytes whole = bytes_of(paths[k]);
        for (size_t size = 0; size < whole.size; size++) {
            write_bytes("cut", whole.data, size);
            expect_samples_refused("cut", 12, "cut: ");
        }
        qv_file_release(&whole);
    }
}

Test(samples, a_damaged_npz_fails_its_checksum)
{
    struct qv_bytes bytes = bytes_of(SAMPLES "unnamed.npz");
    uint8_t *values = memmem(bytes.data, bytes.size, "\3\x08\x0d\x12", 4);
    cr_assert(values);
    values[1]++;
    write_bytes("damaged.npz", bytes.data, bytes.size);
    expect_samples_refused("damaged.npz", 12, "array arr_0: its data is truncated or corrupt");
    qv_file_release(&bytes);
}

Test(samples, bombs_are_refused)
{
    enum { MEMBER_BYTES = 1 << 22 };
    char *zeros = calloc(MEMBER_BYTES, 1);
    gzFile file = gzopen("member.gz", "wb");
    cr_assert(gzwrite(file, zeros, MEMBER_BYTES) == MEMBER_BYTES && gzclose(file) == Z_OK);
    FILE *member = fopen("member.gz", "rb");
    size_t size = fread(zeros, 1, MEMBER_BYTES, member);
    FILE *bomb = fopen("bomb.gz", "wb");
    for (int k = 0; k < 1000; k++)
        fwrite(zeros, 1, size, bomb);
    fclose(member);
    fclose(bomb);
    free(zeros);
    expect_samples_refused("bomb.gz", 12, "over 100 times its size");

    /* The central directory has each entry's unpacked size 24 bytes in. */
    struct qv_bytes bytes = bytes_of(SAMPLES "splits.npz");
    uint8_t *entry = memmem(bytes.data, bytes.size, "PK\1\2", 4);
    cr_assert(entry);
    entry[24 + 3] = 0x7f;
    write_bytes("bomb.npz", bytes.data, bytes.size);
    expect_samples_refused("bomb.npz:x_train", 12, "over 100 times its size");
    qv_file_release(&bytes);
}

static void write_pixel(const char *path, uint8_t value)
{
    struct qv_error error = {0};
    cr_assert(qv_png_write(path, &(struct qv_array){QV_UINT8, {3, {1, 1, 1}}, &value}, &error));
}

Test(samples, a_written_png_reads_back)
{
    uint8_t pixels[24];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(5 * i + 3);
    const char *shapes[] = {"(1, 2, 3, 1)", "(1, 2, 3, 2)", "(1, 2, 3, 3)", "(1, 2, 3, 4)"};
    for (size_t channels = 1; channels <= 4; channels++) {
        struct qv_error error = {0};
        struct qv_array image = {QV_UINT8, {3, {2, 3, channels}}, pixels};
        cr_assert(qv_png_write("image.png", &image, &error));
        struct qv_samples samples = samples_from("image.png", 6 * channels);
        expect_fixture(&samples.values, shapes[channels - 1], "image.png");
        qv_samples_release(&samples);
    }
    write_pixel("grey.png", 9);
    struct qv_samples samples = samples_from("grey.png", 3);
    cr_expect_arr_eq(samples.values.data, "\x09\x09\x09", 3);
    qv_samples_release(&samples);
}

static void make_folders(const char *const *paths)
{
    for (; *paths; paths++)
        cr_assert_eq(mkdir(*paths, 0700), 0);
}

static void expect_label_file(const char *path, const char **names, const char *digits)
{
    struct qv_error error = {0};
    struct qv_labels labels;
    cr_assert(qv_labels_read(path, strlen(digits), names, &labels, &error), "%s", error.message);
    expect_labels(labels, digits, path);
    qv_labels_release(&labels);
}

static void expect_labels_refused(const char *text, size_t count, const char **names,
                                  const char *words)
{
    struct qv_error error = {0};
    struct qv_labels labels;
    scratch_text("labels.txt", text);
    expect_failure(qv_labels_read("labels.txt", count, names, &labels, &error), &error, words);
}

Test(samples, a_folder_is_in_natural_order_and_its_labels_go_by_name)
{
    make_folders((const char *[]){"flat", NULL});
    write_pixel("flat/s10.png", 13);
    write_pixel("flat/s9.png", 8);
    write_pixel("flat/s1.png", 3);
    scratch_text("flat/.hidden", "x");
    scratch_text("flat/labels.csv", "file,label\nflat/s1.png,4\ns10.png,6\nother.png,0\ns9,5\n");
    struct qv_samples samples = samples_from("flat", 1);
    expect_fixture(&samples.values, "(3, 1, 1, 1)", "flat");
    cr_expect_str_eq(samples.names[2], "s10.png");
    cr_expect(samples.image && !samples.labels.classes && has_note(&samples, "labels.csv"));
    expect_label_file("flat/labels.csv", samples.names, "456");
    expect_labels_refused("s1.png,1\ns9.png,1\n", 3, samples.names, "no row for s10.png");
    expect_labels_refused("s1.png,1\ns1.png,2\n", 3, samples.names, "two labels for s1");
    qv_samples_release(&samples);

    scratch_text("flat/s2.csv", "7\n");
    expect_samples_refused("flat", 1, "flat/s2.csv: is in another format than s1.png");
}

Test(samples, class_folders_give_labels)
{
    make_folders((const char *[]){"digits", "digits/7", "digits/2", "words", "words/ant",
                                  "words/Zebra", "words/bee", "words/cat", NULL});
    write_pixel("digits/7/a.png", 8);
    write_pixel("digits/2/b.png", 3);
    struct qv_samples samples = samples_from("digits", 1);
    expect_fixture(&samples.values, "(2, 1, 1, 1)", "digits");
    expect_labels(samples.labels, "27", "digits");
    qv_samples_release(&samples);

    /* Capitals sort first, an empty class keeps its number, and CSV files may differ in type. */
    scratch_text("words/Zebra/a.csv", "3\n8\n");
    scratch_text("words/ant/a.csv", "13\n");
    scratch_text("words/cat/a.csv", "0.5\n");
    samples = samples_from("words", 1);
    expect_labels(samples.labels, "0013", "words");
    cr_expect(samples.text && !samples.whole && has_note(&samples, "Zebra = 0 to cat = 3"));
    cr_expect_arr_eq(samples.values.data, ((double[]){3, 8, 13, 0.5}), 4 * sizeof(double));
    cr_expect_str_eq(samples.names[1], "Zebra/a.csv");
    qv_samples_release(&samples);

    expect_samples_refused(".", 1, "a folder within a class folder");
    expect_samples_refused("words/bee", 1, "holds no samples");
    write_pixel("digits/stray.png", 1);
    expect_samples_refused("digits", 1, "both files, such as stray.png, and folders");
}

Test(samples, labels_come_in_every_form)
{
    expect_label_file(SAMPLES "labels.idx", NULL, "20");
    expect_label_file(SAMPLES "one_hot.npy", NULL, "20");
    expect_label_file(SAMPLES "named.npz", NULL, "20");
    expect_label_file(SAMPLES "splits.npz:y_train", NULL, "31");
    expect_label_file(SAMPLES "labelled.csv", NULL, "20");
    const char *texts[] = {"2\n0\n1\n",           "2,0,1",
                           "y\n2.0\n0.0\n1.0\n",  "2\r\n\r\n0\r\n1\r\n",
                           ",0\n0,2\n1,0\n2,1\n", "id;class\n7;2\n8;0\n9;1\n",
                           "a,2\nb,0\nc,1\n",     "0 0 1\n1 0 0\n0 1 0\n"};
    for (size_t k = 0; k < QV_COUNT(texts); k++) {
        scratch_text("labels.csv", texts[k]);
        expect_label_file("labels.csv", NULL, "201");
    }
    expect_labels_refused("1\n2\n3\n", 2, NULL, "has 3 labels for 2 samples");
    expect_labels_refused("0\n2\n3\n", 2, NULL, "if the 0 on line 1 is a header");
    expect_labels_refused("1\n-1\n", 2, NULL, "label 1 is -1");
    expect_labels_refused("1\n0.5\n", 2, NULL, "label 1 is 0.5");
    expect_labels_refused("1,0\n1,1\n", 2, NULL, "row 1 has 2 values and is not one-hot");
    expect_labels_refused("cat\ndog\n", 2, NULL, "no row of numbers");
}

Test(samples, unusable_labels_stop_only_a_question_that_needs_them)
{
    scratch_text("duel.qnn", DUEL_INT8 "end\n");
    scratch_text("x.csv", "a,b,label\n9,0,0\n9,0,-1\n");
    scratch_text("words.csv", "a,b,label\n9,0,cat\n");
    scratch_text("y.csv", "0\n1\n");
    assert_refused("x.csv: the label column: label 1 is -1", "duel.qnn", "--inputs", "x.csv",
                   "--eps", "1");
    assert_refused("holds no class numbers", "duel.qnn", "--inputs", "words.csv", "--eps", "1");
    expect_verdicts("vm", "duel.qnn", "--inputs", "x.csv", "--eps", "1", "--labels", "y.csv");
    expect_verdicts("vv", "duel.qnn", "--inputs", "x.csv", "--eps", "1", "--assert", "y[0] > 7");
}

Test(samples, mnist_as_idx_equals_mnist_as_npy)
{
    need_corpus();
    struct qv_samples idx = samples_from(CORPUS "/data/mnist-t10k-images-idx3-ubyte.gz", 784);
    struct qv_samples npy = samples_from(CORPUS "/data/mnist_x.npy", 784);
    cr_expect_eq(idx.values.shape.axis[0], 10000);
    cr_expect_arr_eq(idx.values.data, npy.values.data, qv_array_bytes(&npy.values));
    qv_samples_release(&idx);
    qv_samples_release(&npy);
}
