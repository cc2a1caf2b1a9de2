#include "check/describe.h"

#include <nettle/sha2.h>

enum { FEW_INPUTS = 8 };

static void describe_network(FILE *file, const struct qv_claim *claim)
{
    fprintf(file, "  model     SHA-256 %s\n  network   ", claim->sha256);
    if (claim->iteration.count)
        fprintf(file, "unrolled to %zu %s steps of size %.17g (0 is the default)%s",
                claim->iteration.count,
                claim->iteration.splitting ? "Peaceman-Rachford" : "forward-backward",
                claim->iteration.step, claim->bits[0] ? ", then " : "");
    if (claim->bits[0])
        fprintf(file, "requantised by --bits %s", claim->bits);
    fputs(claim->bits[0] || claim->iteration.count ? "; not the file itself" : "the file itself",
          file);
    fputs(claim->integer_inputs ? ", on whole inputs\n" : "\n", file);
}

static void put_digest(FILE *file, const double *values, size_t count, enum qv_type type)
{
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    for (size_t i = 0; i < count; i++) {
        qv_type_store(type, &values[i], 1, digest);
        sha256_update(&context, qv_type_size(type), digest);
    }
    sha256_digest(&context, sizeof digest, digest);
    fprintf(file, "%zu %s values with SHA-256 ", count, qv_type_name(type));
    for (size_t k = 0; k < sizeof digest; k++)
        fprintf(file, "%02x", digest[k]);
    fputc('\n', file);
}

/* b - a, rounded down. Knuth's two-sum gives the error of the subtraction. */
static double distance_below(double a, double b)
{
    double distance = b - a;
    double taken = distance - b;
    return (b - (distance - taken)) - (a + taken) < 0 ? nextafter(distance, -INFINITY) : distance;
}

/* The largest ball that the box holds, once both are cut to the range `all`. An open ball of
 * float32 values reaches up to the first ones outside the box. */
static double radius_within(const struct qv_claim_part *part, struct qv_range all, bool open)
{
    double radius = INFINITY;
    double farthest = 0;
    for (size_t i = 0; i < part->size; i++) {
        struct qv_range range = {part->region.lower[i], part->region.upper[i]};
        double below = distance_below(open ? nextafterf((float)range.lower, -FLT_MAX) : range.lower,
                                      part->centre[i]);
        double above = distance_below(part->centre[i],
                                      open ? nextafterf((float)range.upper, FLT_MAX) : range.upper);
        radius = qv_min(radius, qv_min(range.lower > all.lower ? below : INFINITY,
                                       range.upper < all.upper ? above : INFINITY));
        farthest = qv_max(farthest, qv_max(below, above));
    }
    return qv_min(radius, farthest);
}

static void describe_ball(FILE *file, const struct qv_claim_part *part, bool whole)
{
    struct qv_range all = QV_NOTHING;
    double distance = 0;
    for (size_t i = 0; i < part->size; i++) {
        all = qv_range_cover(qv_range_cover(all, part->region.lower[i]), part->region.upper[i]);
        if (part->witness)
            distance = qv_max(distance, -distance_below(qv_max(part->witness[i], part->centre[i]),
                                                        qv_min(part->witness[i], part->centre[i])));
    }
    if (part->witness)
        fprintf(file, "  input     within %.17g of the centre\n", distance);
    else if (part->type == QV_FLOAT32 && !whole)
        /* The factor outweighs the rounding of the last digit. */
        fprintf(file,
                "  region    all float32 inputs in %.17g:%.17g closer than %.11g to the centre\n",
                all.lower, all.upper, radius_within(part, all, true) * (1 - 1e-10));
    else
        fprintf(file, "  region    all inputs in %.17g:%.17g within %.17g of the centre\n",
                all.lower, all.upper, radius_within(part, all, false));
    fputs("  centre    ", file);
    put_digest(file, part->centre, part->size, part->type);
}

static void describe_region(FILE *file, const struct qv_claim_part *part, bool whole, bool full)
{
    bool listed = full || part->size <= FEW_INPUTS;
    if (part->centre)
        describe_ball(file, part, whole);
    for (int end = 0; !part->centre && !listed && end < 2; end++) {
        fputs(end ? "  to        " : "  from      ", file);
        put_digest(file, end ? part->region.upper : part->region.lower, part->size, part->type);
    }
    if (part->witness) {
        fputs("  witness   ", file);
        put_digest(file, part->witness, part->size, part->type);
    }
    for (size_t i = 0; listed && i < part->size; i++) {
        fprintf(file, "  x[%zu] in %.17g:%.17g", i, part->region.lower[i], part->region.upper[i]);
        if (part->centre)
            fprintf(file, ", centre %.17g", part->centre[i]);
        if (part->witness)
            fprintf(file, ", witness %.17g", part->witness[i]);
        fputc('\n', file);
    }
}

static void describe_violation(FILE *file, const struct qv_violation *violation)
{
    fputs(violation->count ? "            " : "            always", file);
    for (size_t c = 0; c < violation->count; c++) {
        const struct qv_comparison *comparison = &violation->comparisons[c];
        fputs(c ? " and " : "", file);
        for (const struct qv_summand *s = comparison->summands;
             s < comparison->summands + comparison->count; s++)
            fprintf(file, "%+.17g %c[%u] ", s->weight, s->input ? 'x' : 'y', s->index);
        fprintf(file, "%+.17g %s 0", comparison->constant, comparison->strict ? "<" : "<=");
    }
    fputc('\n', file);
}

static void describe_part(FILE *file, const struct qv_claim_part *part, bool whole, bool full)
{
    const struct qv_property *property = &part->property;
    const char *scores = property->logits ? "logits" : "outputs";
    fputs("  runtime  ", file);
    for (enum qv_runtime runtime = 0; runtime < QV_RUNTIME_COUNT; runtime++)
        if (part->runtimes >> runtime & 1)
            fprintf(file, " %s", qv_runtime_name(runtime));
    fputc('\n', file);
    if (part->seen_count)
        fputs("  ranges    for --bits come from the certificate; --full lists them\n", file);
    for (size_t n = 0; full && n < part->seen_count; n++)
        fprintf(file, "  node %zu saw %.17g:%.17g\n", n, part->seen[n].lower, part->seen[n].upper);
    describe_region(file, part, whole, full);
    if (property->violation_count)
        fprintf(file, "  property  with y the %s, none of these holds:\n", scores);
    else
        fprintf(file, "  property  class %zu has the highest of the %s; %s\n", property->label,
                scores, property->ties_first ? "the lowest index wins a tie" : "a tie breaks it");
    for (size_t v = 0; v < property->violation_count; v++)
        describe_violation(file, &property->violations[v]);
    fputs(part->witness
              ? "  verdict   falsified: the witness breaks the property\n"
              : "  verdict   verified: it holds in all the region, and no sum overflows\n",
          file);
}

void qv_claim_describe(FILE *file, const struct qv_claim *claim, bool full)
{
    describe_network(file, claim);
    for (size_t p = 0; p < claim->part_count; p++) {
        if (claim->part_count > 1)
            fprintf(file, "  part %zu of %zu\n", p + 1, claim->part_count);
        describe_part(file, &claim->parts[p], claim->integer_inputs, full);
    }
}
