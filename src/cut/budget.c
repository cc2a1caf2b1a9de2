#include "cut/budget.h"

#include "base/range.h"
#include "base/vector.h"

enum { MOST_TRIES = 8 };

struct purchase {
    double profit, spent;
};

QV_VECTORISED static struct purchase buy(size_t count, const double *gain, const double *cost,
                                         double side, double price)
{
    double profit = 0;
    double spent = 0;
#pragma omp simd reduction(+ : profit, spent)
    for (size_t i = 0; i < count; i++) {
        double net = side * gain[i] - price * cost[i];
        profit += net > 0 ? net : 0;
        spent += net > 0 ? cost[i] : 0;
    }
    return (struct purchase){profit, spent};
}

/* Every price gives a bound, by weak duality. The best one spends the budget exactly. */
double qv_cut_budget(size_t count, const double *gain, const double *cost, double budget, int side,
                     double *price)
{
    struct purchase everything = buy(count, gain, cost, side, 0);
    double bound = everything.profit;
    double cheap = 0;
    double dear = INFINITY;
    for (int try = 0; try < MOST_TRIES && everything.spent > budget; try++) {
        struct purchase purchase = buy(count, gain, cost, side, *price);
        bound = qv_min(bound, *price * budget + purchase.profit);
        double ratio = (purchase.spent + DBL_MIN) / (budget + DBL_MIN);
        if (fabs(ratio - 1) < 0.05)
            break;
        *(ratio > 1 ? &cheap : &dear) = *price;
        double next = *price * qv_clamp(sqrt(ratio), 0.25, 4);
        *price = qv_clamp(next > cheap && next < dear ? next : sqrt(cheap * dear), 1e-12, 1e12);
    }
    return bound;
}
