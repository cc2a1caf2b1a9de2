#include "verify/naming.h"

#include <stdio.h>
#include <string.h>

char *qv_naming_path(const char *folder, const struct qv_plan *plan, const struct qv_result *result,
                     double radius, const char *suffix)
{
    char *path;
    int length;
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (plan->vnnlib.part_count) {
        const char *name = basename(plan->options->vnnlib.text);
        const char *end = strstr(name, ".vnnlib");
        int stem = (int)(end ? (size_t)(end - name) : strlen(name));
        length = asprintf(&path, "%s%s%.*s%s", folder, slash, stem, name, suffix);
    } else if (isnan(result->radius.value)) {
        length = asprintf(&path, "%s%srow%zu%s", folder, slash, result->row, suffix);
    } else if (isinf(result->radius.value)) {
        length = asprintf(&path, "%s%srow%zu_free%s", folder, slash, result->row, suffix);
    } else {
        length = asprintf(&path, "%s%srow%zu_eps%.*g%s%s", folder, slash, result->row, DBL_DIG,
                          radius, qv_unit_name(result->radius.unit), suffix);
    }
    return length < 0 ? NULL : path;
}
