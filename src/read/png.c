#include "read/png.h"

#include <assert.h>
#include <png.h>
#include <string.h>

bool qv_png_recognise(struct qv_bytes bytes)
{
    return bytes.size >= 8 && png_sig_cmp(bytes.data, 0, 8) == 0;
}

static void on_error(png_structp png, const char *message)
{
    qv_error_set(png_get_error_ptr(png), QV_FAULT_INPUT, "the PNG is corrupt: %s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *message)
{
    (void)png;
    (void)message;
}

static void on_read(png_structp png, png_bytep into, size_t size)
{
    struct qv_bytes *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, "it ends early");
    memcpy(into, rest->data, size);
    *rest = (struct qv_bytes){rest->data + size, rest->size - size};
}

/* libpng's simplified reader corrects for gamma, so it would not give the stored values. */
static bool read_pixels(png_structp png, png_infop info, size_t size, struct qv_array *image,
                        struct qv_error *error)
{
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    size_t height = png_get_image_height(png, info);
    size_t width = png_get_image_width(png, info);
    if (size % (height * width) != 0 || size / (height * width) > 4)
        return qv_fail(error, "the image is %zu wide and %zu high, but the model takes %zu values",
                       width, height, size);
    png_set_expand(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    image->type = png_get_bit_depth(png, info) == 16 ? QV_UINT16 : QV_UINT8;
    image->shape = (struct qv_shape){3, {height, width, png_get_channels(png, info)}};
    if (!qv_array_allocate(image, error))
        return false;
    for (int pass = 0; pass < passes; pass++)
        for (size_t row = 0; row < height; row++)
            png_read_row(png, (png_bytep)image->data + row * png_get_rowbytes(png, info), NULL);
    png_read_end(png, NULL);
    qv_array_to_host_order(image->data, qv_shape_size(&image->shape), qv_type_size(image->type),
                           true);
    return true;
}

static bool read_guarded(png_structp png, png_infop info, size_t size, struct qv_array *image,
                         struct qv_error *error)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    return read_pixels(png, info, size, image, error);
}

/* Changes a pixel of 1 to 4 channels to `wanted` of them, if that loses and invents nothing. */
static bool convert_pixel(double pixel[4], size_t channels, size_t wanted, double opaque,
                          struct qv_error *error)
{
    double alpha = channels % 2 ? opaque : pixel[channels - 1];
    if (wanted % 2 && alpha != opaque)
        return qv_fail(error, "the image has transparent pixels, but the model takes no alpha");
    if (wanted % 2 == 0 && channels % 2)
        return qv_fail(error, "the image has %zu channels, but the model would need %zu", channels,
                       wanted);
    if (channels < 3)
        pixel[1] = pixel[2] = pixel[0];
    if (wanted < 3 && (pixel[0] != pixel[1] || pixel[0] != pixel[2]))
        return qv_fail(error, "the image is in colour, but the model takes grey; convert it as "
                              "the training data was converted");
    if (wanted % 2 == 0)
        pixel[wanted - 1] = alpha;
    return true;
}

static bool fit_channels(struct qv_array *image, size_t size, struct qv_error *error)
{
    size_t pixels = image->shape.axis[0] * image->shape.axis[1];
    size_t channels = image->shape.axis[2];
    size_t wanted = size / pixels;
    if (channels == wanted)
        return true;
    struct qv_array stored = *image;
    image->shape.axis[2] = wanted;
    image->data = NULL;
    size_t step = qv_type_size(image->type);
    bool fits = qv_array_allocate(image, error);
    for (size_t i = 0; fits && i < pixels; i++) {
        double pixel[4];
        qv_type_load(image->type, (char *)stored.data + i * channels * step, channels, pixel);
        fits = convert_pixel(pixel, channels, wanted, qv_type_range(image->type).upper, error);
        qv_type_store(image->type, pixel, fits ? wanted : 0,
                      (char *)image->data + i * wanted * step);
    }
    qv_array_release(&stored);
    return fits;
}

bool qv_png_decode(struct qv_bytes bytes, size_t size, struct qv_array *image,
                   struct qv_error *error)
{
    *image = (struct qv_array){0};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &bytes, on_read);
    bool read = info ? read_guarded(png, info, size, image, error) : qv_fail_memory(error);
    png_destroy_read_struct(&png, &info, NULL);
    if (read && fit_channels(image, size, error))
        return true;
    qv_array_release(image);
    return false;
}

static png_image describe(const struct qv_array *image)
{
    static const png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                          PNG_FORMAT_RGBA};
    const size_t *axis = image->shape.axis;
    assert(image->type == QV_UINT8 && image->shape.rank == 3 && axis[2] >= 1 && axis[2] <= 4);
    return (png_image){.version = PNG_IMAGE_VERSION,
                       .height = (png_uint_32)axis[0],
                       .width = (png_uint_32)axis[1],
                       .format = formats[axis[2] - 1]};
}

bool qv_png_write(const char *path, const struct qv_array *image, struct qv_error *error)
{
    png_image png = describe(image);
    return png_image_write_to_file(&png, path, 0, image->data, 0, NULL) ||
           qv_fail(error, "%s: %s", path, png.message);
}

bool qv_png_encode(const struct qv_array *image, struct qv_bytes *bytes, struct qv_arena *arena)
{
    png_image png = describe(image);
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
    uint8_t *data = qv_arena_take(arena, size, 1);
    bool written = data && png_image_write_to_memory(&png, data, &size, 0, image->data, 0, NULL);
    *bytes = (struct qv_bytes){data, size};
    return written;
}
