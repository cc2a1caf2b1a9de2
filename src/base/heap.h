/* Tuning malloc, which only the owner of a process may do. */
#ifndef QV_BASE_HEAP_H
#define QV_BASE_HEAP_H

/* Faults on fresh pages can cost more than reading a model or deciding a query. This keeps freed
 * memory for the next use, and asks for huge pages at the start of the heap. */
void qv_heap_tune(void);

#endif
