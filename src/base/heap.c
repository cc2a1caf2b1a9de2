#include "base/heap.h"

#include "base/file.h"

#include <malloc.h>
#include <stdlib.h>

enum { LARGEST_KEPT_BLOCK = 1 << 25, MOST_KEPT = 1 << 27, ADVISED = 30 << 20 };

void qv_heap_tune(void)
{
    mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
    mallopt(M_TRIM_THRESHOLD, MOST_KEPT);
    /* The heap grows by this much and stays so. Its pages cost nothing until they are used. */
    void *block = malloc(ADVISED);
    if (block)
        qv_file_prepare_buffer(block, ADVISED);
    free(block);
}
