#include "read/c_array.h"
#include "support/graphs.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DATA SOURCE_DIR "/tests/data/tflite/"
#define HEADER "{28, 0, 0, 0, 84, 70, 76, 51"

static struct qv_bytes read_file(const char *path)
{
    struct qv_bytes bytes;
    struct qv_error error = {0};
    cr_assert(qv_file_read(path, 1 << 20, &bytes, &error), "%s", error.message);
    return bytes;
}

static struct qv_bytes bytes_of(const char *text)
{
    return (struct qv_bytes){(const uint8_t *)text, strlen(text)};
}

Test(c_array, every_spelling_of_a_byte_is_read)
{
    static const uint8_t expected[] = {28, 0, 0, 0, 'T', 'F', 'L', '3', 255, 255, 0xab};
    struct qv_bytes text = read_file(DATA "array.txt");
    struct qv_bytes bytes;
    struct qv_error error = {0};
    cr_assert(qv_c_array_read(text, &bytes, &error), "%s", error.message);
    cr_assert(bytes.size == sizeof expected && memcmp(bytes.data, expected, bytes.size) == 0);
    qv_file_release(&bytes);
    qv_file_release(&text);
}

/* As xxd -i writes it, with CRLF. `wide` gives UTF-16, as from a Windows shell. */
static struct qv_bytes write_array(struct qv_bytes model, bool wide)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    fputs("unsigned char model_tflite[] = {", stream);
    for (size_t i = 0; i < model.size; i++)
        fprintf(stream, "%s%s 0x%02x", i ? "," : "", i % 12 ? "" : "\r\n ", model.data[i]);
    fprintf(stream, "\r\n};\r\nunsigned int model_tflite_len = %zu;\r\n", model.size);
    fclose(stream);
    if (!wide)
        return (struct qv_bytes){(uint8_t *)text, size};
    uint8_t *units = calloc(size + 2, 2);
    units[0] = 0xff;
    units[1] = 0xfe;
    for (size_t i = 0; i < size; i++)
        units[2 * i + 2] = (uint8_t)text[i];
    free(text);
    return (struct qv_bytes){units, 2 * size + 2};
}

Test(c_array, an_array_is_the_same_model_as_its_file)
{
    struct qv_bytes file = read_file(DATA "layers_int8.tflite");
    struct qv_model original = model_from_file(DATA "layers_int8.tflite");
    for (int wide = 0; wide < 2; wide++) {
        struct qv_bytes text = write_array(file, wide);
        struct qv_model model;
        struct qv_error error = {0};
        cr_assert(qv_model_parse(text, &(struct qv_read_options){0}, &model, &error), "%s",
                  error.message);
        cr_expect_str_eq(model.format, "tflite");
        cr_expect_str_eq(model.sha256, original.sha256);
        qv_model_release(&model);
        qv_file_release(&text);
    }
    cr_expect_str_eq(
        original.sha256,
        "92ce171dd0653d3fbdd064732a64e44c004b53ac8e8acbe0bdd2ea706410a77c"); /* by sha256sum */
    qv_model_release(&original);
    qv_file_release(&file);
}

Test(c_array, faults_name_their_line)
{
    static const char *const cases[][2] = {
        {"a[] =\n" HEADER ",\n1,\n", "line 4: the file ends inside"},
        {HEADER ",\n256}", "line 2: the model's array may hold only"},
        {HEADER ",\n1 + 1}", "line 2: the model's array may hold only"},
        {HEADER ",\n09}", "line 2: the model's array may hold only"},
        {HEADER ",\n#if SMALL\n1,\n#endif\n}", "line 2: the model's array may hold only"},
        {HEADER "};\n\n" HEADER "};", "lines 1 and 3 each begin a model"},
        {HEADER "};", "truncated or corrupt"},
        {"extern const unsigned char model[];", "not a model"},
        {"", "the file is empty"},
    };
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_model model;
        struct qv_error error = {0};
        cr_assert_not(
            qv_model_parse(bytes_of(cases[k][0]), &(struct qv_read_options){0}, &model, &error));
        cr_expect(strstr(error.message, cases[k][1]), "case %zu: %s", k, error.message);
    }
}
