#include "zonotope/basis.h"

#include "base/random.h"

#include <criterion/criterion.h>

enum { SIZE = 5, SHARED = 3, OWN = 9, ROOM = 24 };

static struct qv_arena arena;
static struct qv_random source;

static void release(void)
{
    qv_arena_release(&arena);
}

TestSuite(zonotope, .fini = release);

static double any(void)
{
    return 2 * qv_random_unit(&source) - 1;
}

static struct qv_zonotope random_zonotope(size_t own)
{
    struct qv_zonotope zonotope = qv_zonotope_new(&arena, SIZE, SHARED, ROOM);
    qv_zonotope_resize(&zonotope, SHARED + own);
    for (size_t i = 0; i < SIZE; i++) {
        for (size_t k = 0; k < SHARED + own; k++)
            qv_matrix_row(&zonotope.generators, i)[k] = any();
        zonotope.centre[i] = 6 * any();
        zonotope.box[i] = qv_max(any(), 0);
    }
    qv_zonotope_measure(&zonotope);
    return zonotope;
}

/* The point that is furthest in a direction, for given values of the shared generators. */
static void furthest(const struct qv_zonotope *zonotope, const double *shared,
                     const double *direction, double *point)
{
    double along[SHARED + ROOM + 8] __attribute__((aligned(QV_ALIGNMENT)));
    qv_matrix_combine(&zonotope->generators, direction, along);
    for (size_t k = 0; k < zonotope->generators.columns; k++)
        along[k] = k < SHARED ? shared[k] : copysign(1, along[k]);
    qv_matrix_apply(&zonotope->generators, along, point);
    for (size_t i = 0; i < SIZE; i++)
        point[i] += zonotope->centre[i] + copysign(zonotope->box[i], direction[i]);
}

struct probe {
    double shared[SHARED], direction[SIZE], point[SIZE];
};

static struct probe probe_of(const struct qv_zonotope *zonotope)
{
    struct probe probe;
    for (size_t k = 0; k < SHARED; k++)
        probe.shared[k] = any();
    for (size_t i = 0; i < SIZE; i++)
        probe.direction[i] = any();
    furthest(zonotope, probe.shared, probe.direction, probe.point);
    return probe;
}

static bool reaches(const struct qv_zonotope *zonotope, const struct probe *probe)
{
    double point[SIZE];
    furthest(zonotope, probe->shared, probe->direction, point);
    return qv_vector_dot(probe->direction, point, SIZE) >=
           qv_vector_dot(probe->direction, probe->point, SIZE) - 1e-12;
}

static struct qv_zonotope copy_of(const struct qv_zonotope *zonotope)
{
    struct qv_zonotope copy = qv_zonotope_new(&arena, SIZE, SHARED, ROOM);
    qv_zonotope_copy(zonotope, &copy);
    return copy;
}

Test(zonotope, a_map_covers_every_matrix_within_its_error)
{
    for (int round = 0; round < 50; round++) {
        struct qv_zonotope from = random_zonotope(OWN);
        struct qv_zonotope offset = random_zonotope(0);
        struct qv_zonotope unboxed = copy_of(&from);
        struct qv_zonotope to = copy_of(&offset);
        struct qv_zonotope_map map = {qv_matrix_new(&arena, SIZE, SIZE), round % 2 * 0.1, &offset};
        for (size_t k = 0; k < (size_t)SIZE * SIZE; k++)
            qv_matrix_row(&map.matrix, k / SIZE)[k % SIZE] = any();
        if (round % 3)
            qv_zonotope_unbox(&unboxed);
        qv_zonotope_apply(&map, &unboxed, &to);
        for (int k = 0; k < 50; k++) {
            struct probe probe = probe_of(&offset);
            double pulled[8] __attribute__((aligned(QV_ALIGNMENT)));
            double x[SIZE];
            qv_matrix_combine(&map.matrix, probe.direction, pulled);
            furthest(&from, probe.shared, pulled, x);
            for (size_t i = 0; i < SIZE; i++)
                probe.point[i] +=
                    qv_vector_dot(qv_matrix_row(&map.matrix, i), x, SIZE) +
                    copysign(map.error * qv_vector_length(x, SIZE), probe.direction[i]);
            cr_assert(reaches(&to, &probe));
        }
    }
}

Test(zonotope, rectifying_covers_relu_and_the_magnitude)
{
    for (int round = 0; round < 50; round++) {
        double leak = -(round % 2);
        struct qv_zonotope before = random_zonotope((size_t)round % 3);
        struct qv_zonotope after = copy_of(&before);
        qv_zonotope_rectify(&after, leak);
        for (int k = 0; k < 200; k++) {
            struct probe probe = probe_of(&before);
            for (size_t i = 0; i < SIZE; i++) {
                struct qv_range range = qv_zonotope_range(&after, i);
                probe.point[i] = qv_max(probe.point[i], leak * probe.point[i]);
                probe.direction[i] = k % 2 ? any() : (i == (size_t)k % SIZE) * any();
                cr_assert(probe.point[i] >= range.lower && probe.point[i] <= range.upper);
            }
            cr_assert(reaches(&after, &probe));
        }
    }
}

Test(zonotope, consolidation_covers_and_inclusion_is_never_claimed_wrongly)
{
    int included = 0;
    int outside = 0;
    for (int round = 0; round < 200; round++) {
        struct qv_zonotope inner = random_zonotope(OWN);
        struct qv_zonotope outer = copy_of(&inner);
        struct qv_zonotope_basis basis = qv_zonotope_basis_new(&arena, &outer);
        qv_zonotope_basis_fit(&basis, &outer, OWN);
        qv_zonotope_consolidate(&outer, OWN, &basis, (struct qv_zonotope_growth){0.01, 0});
        cr_assert_eq(qv_zonotope_own(&outer), SIZE);
        cr_assert(qv_zonotope_contains(&outer, &basis, &inner));
        for (int k = 0; k < 20; k++) {
            struct probe probe = probe_of(&inner);
            cr_assert(reaches(&outer, &probe));
        }

        size_t i = (size_t)round % SIZE;
        double *parts[] = {&inner.centre[i], &inner.box[i], qv_matrix_row(&inner.generators, i),
                           qv_matrix_row(&inner.generators, i) + SHARED};
        *parts[round % 4] += ldexp(1, 3 - round % 11);
        bool sticks_out = false;
        for (size_t k = 0; k < 200; k++) {
            struct probe probe = probe_of(&inner);
            for (size_t j = 0; j < SIZE; j++)
                probe.direction[j] = (k % 2 ? 1 : -1) * qv_matrix_row(&basis.vectors, k % SIZE)[j];
            furthest(&inner, probe.shared, probe.direction, probe.point);
            sticks_out |= !reaches(&outer, &probe);
        }
        bool contains = qv_zonotope_contains(&outer, &basis, &inner);
        cr_assert_not(contains && sticks_out, "round %d", round);
        included += contains;
        outside += sticks_out;
    }
    cr_expect(included > 20 && outside > 20, "%d, %d", included, outside);
}
