/* The one file that sees CBC.
 *
 * CBC's C interface and its preprocessing renumber columns and call feasible programs infeasible,
 * so this drives CbcModel directly. It sets no time limit, since an interrupted Clp also reads as
 * infeasible. Columns and rows are scaled here by powers of two, once, in place of Clp's scaling at
 * every node. */
#include <CbcCompareDepth.hpp>
#include <CbcEventHandler.hpp>
#include <CbcModel.hpp>
#include <CbcSimpleInteger.hpp>
#include <CglCutGenerator.hpp>
#include <OsiClpSolverInterface.hpp>

#include <algorithm>
#include <utility>
#include <vector>

extern "C" {
#include "mip/solver.h"

/* Present where CBC was linked against OpenBLAS. */
void openblas_set_num_threads(int) __attribute__((weak));
}

using Numbers = std::vector<double>;

struct qv_solver {
    const qv_program *program;
    qv_counters *counters;
    OsiClpSolverInterface lp;
    Numbers unit; /* a program column is this times CBC's */
    Numbers value, lower, upper, reduced;
    Numbers factor; /* CBC's row is this times the program's */
    double gain;    /* and its cost is this times the program's */
    Numbers prices;
    qv_relaxation relaxation;
    bool split_inputs;
    int nodes, iterations; /* of the search, that have been counted */
};

namespace
{

double power_of_two(double size)
{
    return size > 0 ? std::exp2(std::round(std::log2(size))) : 1;
}

double finite(double bound)
{
    return qv_clamp(bound, -COIN_DBL_MAX, COIN_DBL_MAX);
}

double row_factor(const qv_solver &solver, const qv_rows &rows, int index)
{
    double largest = 0;
    for (int k = 0, at = rows.rows[index].first; k < rows.rows[index].count; k++, at++)
        largest = qv_max(largest, std::fabs(rows.weight[at] * solver.unit[rows.column[at]]));
    return 1 / power_of_two(largest);
}

OsiRowCut scaled_row(const qv_solver &solver, const qv_rows &rows, int index)
{
    const qv_constraint &row = rows.rows[index];
    const int *columns = rows.column + row.first;
    Numbers weights(rows.weight + row.first, rows.weight + row.first + row.count);
    double factor = row_factor(solver, rows, index);
    for (int k = 0; k < row.count; k++)
        weights[k] *= factor * solver.unit[columns[k]];
    OsiRowCut cut;
    cut.setRow(row.count, columns, weights.data(), false);
    cut.setLb(finite(row.range.lower * factor));
    cut.setUb(finite(row.range.upper * factor));
    return cut;
}

void load(qv_solver &solver)
{
    const qv_program &program = *solver.program;
    Numbers row_lower, row_upper;
    CoinPackedMatrix matrix(false, 0, 0);
    matrix.setDimensions(0, program.count);
    matrix.reserve(program.rows.count, program.rows.entries);
    for (int c = 0; c < program.count; c++) {
        qv_range range = program.columns[c].range;
        bool branched = program.columns[c].domain >= QV_INTEGER;
        solver.unit[c] = branched ? 1
                                  : power_of_two(qv_max((range.upper - range.lower) / 4,
                                                        1e-7 * qv_range_magnitude(range)));
        solver.lower[c] = range.lower / solver.unit[c];
        solver.upper[c] = range.upper / solver.unit[c];
    }
    for (int r = 0; r < program.rows.count; r++) {
        OsiRowCut row = scaled_row(solver, program.rows, r);
        solver.factor.push_back(row_factor(solver, program.rows, r));
        matrix.appendRow(row.row());
        row_lower.push_back(row.lb());
        row_upper.push_back(row.ub());
    }
    solver.lp.loadProblem(matrix, solver.lower.data(), solver.upper.data(), nullptr,
                          row_lower.data(), row_upper.data());
}

/* CBC's tolerances on costs are absolute, so a cost that hardly varies is magnified. */
void load_costs(qv_solver &solver)
{
    const qv_column *columns = solver.program->columns;
    double reach = 0;
    for (int c = 0; c < solver.program->count; c++) {
        qv_range range = columns[c].range; /* a fixed cost must not grow out of CBC's reach */
        reach += std::fabs(columns[c].cost) *
                 (range.upper - range.lower + 0x1p-30 * qv_range_magnitude(range));
    }
    solver.gain = qv_clamp(16 / power_of_two(reach), 1, 1 << 30);
    for (int c = 0; c < solver.program->count; c++)
        solver.lp.setObjCoeff(c, solver.gain * columns[c].cost * solver.unit[c]);
}

const qv_relaxation *describe(qv_solver &solver, const OsiSolverInterface &lp)
{
    Numbers &prices = solver.prices;
    prices.assign(lp.getRowPrice(), lp.getRowPrice() + lp.getNumRows());
    const double *row_lower = lp.getRowLower();
    const double *row_upper = lp.getRowUpper();
    double floor = solver.program->offset;
    for (size_t r = 0; r < prices.size(); r++) {
        double edge = prices[r] > 0 ? row_lower[r] : row_upper[r];
        prices[r] = std::fabs(edge) < 1e30 ? prices[r] / solver.gain : 0;
        floor += prices[r] == 0 ? 0 : prices[r] * edge;
    }
    std::fill(solver.reduced.begin(), solver.reduced.end(), 0);
    if (!prices.empty())
        lp.getMatrixByCol()->transposeTimes(prices.data(), solver.reduced.data());
    for (size_t r = 0; r < solver.factor.size(); r++)
        prices[r] *= solver.factor[r];
    const double *value = lp.getColSolution();
    const double *lower = lp.getColLower();
    const double *upper = lp.getColUpper();
    double bound = floor;
    for (int c = 0; c < solver.program->count; c++) {
        double unit = solver.unit[c];
        solver.lower[c] = lower[c] * unit;
        solver.upper[c] = upper[c] * unit;
        solver.value[c] = qv_clamp(value[c], lower[c], upper[c]) * unit;
        solver.reduced[c] = solver.program->columns[c].cost - solver.reduced[c] / unit;
        bound += qv_min(solver.reduced[c] * solver.lower[c], solver.reduced[c] * solver.upper[c]);
    }
    solver.relaxation = {solver.value.data(),
                         solver.lower.data(),
                         solver.upper.data(),
                         solver.reduced.data(),
                         prices.data(),
                         bound,
                         false,
                         0};
    return &solver.relaxation;
}

bool is_input(const qv_solver &solver, int column)
{
    return solver.program->columns[column].domain == QV_INTEGER_INPUT;
}

/* An input that can be halved although the relaxation has it whole. */
struct Input : CbcSimpleInteger {
    const qv_solver *solver;

    Input(CbcModel *tree, int column, const qv_solver *owner)
        : CbcSimpleInteger(tree, column), solver(owner)
    {
    }

    CbcObject *clone() const override
    {
        return new Input(*this);
    }

    bool splits(const OsiBranchingInformation &node) const
    {
        return solver->split_inputs &&
               node.lower_[columnNumber_] + 0.5 < node.upper_[columnNumber_];
    }

    double middle(const OsiBranchingInformation &node) const
    {
        return std::floor((node.lower_[columnNumber_] + node.upper_[columnNumber_]) / 2) + 0.5;
    }

    using CbcSimpleInteger::infeasibility;
    double infeasibility(const OsiBranchingInformation *node, int &way) const override
    {
        if (!splits(*node))
            return CbcSimpleInteger::infeasibility(node, way);
        way = node->solution_[columnNumber_] > middle(*node) ? 1 : -1;
        return 0.5;
    }

    CbcBranchingObject *createCbcBranch(OsiSolverInterface *lp, const OsiBranchingInformation *node,
                                        int way) override
    {
        if (!splits(*node))
            return CbcSimpleInteger::createCbcBranch(lp, node, way);
        auto *branch = new CbcIntegerBranchingObject(model_, columnNumber_, way, middle(*node));
        branch->setOriginalObject(this);
        return branch;
    }
};

void add_inputs(CbcModel &model, const qv_solver &solver)
{
    std::vector<Input> inputs;
    std::vector<CbcObject *> objects;
    for (int c = 0; c < solver.program->count; c++)
        if (is_input(solver, c))
            inputs.emplace_back(&model, c, &solver);
    objects.reserve(inputs.size());
    for (Input &input : inputs)
        objects.push_back(&input);
    if (!objects.empty())
        model.addObjects(static_cast<int>(objects.size()), objects.data());
}

/* No cut is marked global: each rests on its node's bounds, and stays in that node's subtree. */
struct Generator : CglCutGenerator {
    qv_solver *solver;
    const qv_solver_task *search;
    CbcModel *model;

    Generator(qv_solver *owner, const qv_solver_task *plan, CbcModel *tree)
        : solver(owner), search(plan), model(tree)
    {
    }

    CglCutGenerator *clone() const override
    {
        return new Generator(*this);
    }

    void generateCuts(const OsiSolverInterface &lp, OsiCuts &cuts, const CglTreeInfo info) override
    {
        if (lp.getNumCols() != solver->program->count || !lp.isProvenOptimal())
            return;
        describe(*solver, lp);
        solver->relaxation.in_tree = info.inTree;
        solver->relaxation.round = info.pass;
        const qv_advice *advice = search->advise(search->context, &solver->relaxation);
        if (advice->infeasible) {
            OsiRowCut never;
            never.setLb(COIN_DBL_MAX);
            never.setUb(0);
            cuts.insert(never);
            return;
        }
        for (int r = 0; r < advice->cuts.count; r++)
            cuts.insert(scaled_row(*solver, advice->cuts, r));
        narrow(*advice, cuts);
        rank(*advice);
    }

    /* CBC branches within the lowest priority number that has a fractional column. Strong branching
     * gets coarse grades, so that it has a choice. */
    void rank(const qv_advice &advice) const
    {
        solver->split_inputs = advice.split_inputs;
        double grades = search->strong ? 0.7 : 64;
        for (int k = 0; k < model->numberObjects(); k++) {
            OsiObject *object = model->modifiableObject(k);
            int column = object->columnNumber();
            double pull = search->start[column] - solver->value[column];
            static_cast<CbcSimpleInteger *>(object)->setPreferredWay((pull > 0) - (pull < 0));
            bool first = is_input(*solver, column) == advice.split_inputs;
            double grade = advice.urgency[column] > 1e-30
                               ? grades * std::log2(advice.urgency[column])
                               : -100 * grades;
            object->setPriority((first ? 100000 : 200000) - static_cast<int>(grade));
        }
    }

    void narrow(const qv_advice &advice, OsiCuts &cuts) const
    {
        CoinPackedVector lower(false), upper(false);
        for (int c = 0; c < solver->program->count; c++) {
            if (advice.lower[c] > solver->lower[c])
                lower.insert(c, advice.lower[c] / solver->unit[c]);
            if (advice.upper[c] < solver->upper[c])
                upper.insert(c, advice.upper[c] / solver->unit[c]);
        }
        OsiColCut cut;
        cut.setLbs(lower);
        cut.setUbs(upper);
        if (lower.getNumElements() || upper.getNumElements())
            cuts.insert(cut);
    }
};

/* Searches may nest, so each adds what is new to the counters. */
struct Tally : CbcEventHandler {
    qv_solver *solver;

    explicit Tally(qv_solver *owner) : solver(owner)
    {
    }

    CbcEventHandler *clone() const override
    {
        return new Tally(*this);
    }

    void count(const CbcModel &model) const
    {
        int iterations = model.getIterationCount() + model.numberStrongIterations();
        solver->counters->nodes +=
            model.getNodeCount() - std::exchange(solver->nodes, model.getNodeCount());
        solver->counters->lp_iterations +=
            iterations - std::exchange(solver->iterations, iterations);
    }

    using CbcEventHandler::event;
    CbcAction event(CbcEvent) override
    {
        count(*model_);
        return noAction;
    }
};

void configure(CbcModel &model, const qv_solver &solver, const qv_solver_task &search)
{
    /* Otherwise CBC drops a node whose nearly whole point fails its check, with all that the node
     * holds besides. The caller replays the point instead. */
    const int SKIP_SOLUTION_CHECK = 4;
    const int SKIP_OWN_TIGHTENING = 1 << 30;
    const int MOST_ROUNDS = 1000;
    model.setLogLevel(0);
    model.setSpecialOptions(model.specialOptions() | SKIP_SOLUTION_CHECK);
    model.setMoreSpecialOptions(model.moreSpecialOptions() | SKIP_OWN_TIGHTENING);
    model.setResolveAfterTakeOffCuts(false);
    model.setIntegerTolerance(1e-8);
    model.setCutoff((search.cutoff - solver.program->offset) * solver.gain);
    model.setMaximumSolutions(1);
    model.setMaximumCutPassesAtRoot(-MOST_ROUNDS); /* negative: the adviser decides when to stop */
    model.setMaximumCutPasses(-MOST_ROUNDS);
    model.setNumberStrong(search.strong);
    model.setNumberBeforeTrust(search.strong ? 1 : 0);
}

} // namespace

qv_solver *qv_solver_new(const qv_program *program, qv_counters *counters)
{
    if (openblas_set_num_threads)
        openblas_set_num_threads(1);
    Numbers blank(program->count);
    auto *solver = new qv_solver{program, counters, {}, blank, blank, blank, blank, blank,
                                 {},      1,        {}, {},    false, 0,     0};
    solver->lp.messageHandler()->setLogLevel(0);
    solver->lp.setHintParam(OsiDoScale, false, OsiHintDo);
    solver->lp.getModelPtr()->scaling(0);
    load(*solver);
    return solver;
}

void qv_solver_free(qv_solver *solver)
{
    delete solver;
}

const qv_relaxation *qv_solver_relax(qv_solver *solver)
{
    load_costs(*solver);
    solver->lp.resolve();
    solver->counters->lp_iterations += solver->lp.getIterationCount();
    return solver->lp.isProvenOptimal() ? describe(*solver, solver->lp) : nullptr;
}

void qv_solver_cut(qv_solver *solver, const qv_rows *cuts)
{
    OsiClpSolverInterface &lp = solver->lp;
    std::vector<int> slack;
    for (int r = solver->program->rows.count; r < lp.getNumRows(); r++)
        if (lp.getModelPtr()->getRowStatus(r) == ClpSimplex::basic)
            slack.push_back(r);
    lp.deleteRows(static_cast<int>(slack.size()), slack.data());
    std::vector<OsiRowCut> rows(cuts->count);
    for (int r = 0; r < cuts->count; r++)
        rows[r] = scaled_row(*solver, *cuts, r);
    lp.applyRowCuts(cuts->count, rows.data());
}

qv_solver_answer qv_solver_search(qv_solver *solver, const qv_solver_task *search, double *solution)
{
    const qv_program &program = *solver->program;
    const qv_relaxation *root = qv_solver_relax(solver);
    if (!root)
        return solver->lp.isProvenPrimalInfeasible() ? QV_ANSWER_NONE : QV_ANSWER_FAILED;
    if (root->bound > search->cutoff)
        return QV_ANSWER_NONE;
    for (int c = 0; c < program.count; c++)
        if (program.columns[c].domain >= QV_INTEGER)
            solver->lp.setInteger(c);

    CbcModel model(solver->lp);
    Generator generator(solver, search, &model);
    Tally tally(solver);
    configure(model, *solver, *search);
    /* Strong branching splits at the point's own value, whatever an object asks for. */
    if (!search->strong)
        add_inputs(model, *solver);
    model.addCutGenerator(&generator, 1, "qverify", true, false, false, -100, 1, -1);
    CbcCompareDepth depth_first;
    model.setNodeComparison(depth_first);
    model.passInEventHandler(&tally);
    model.branchAndBound();
    tally.count(model);

    const double *best = model.bestSolution();
    for (int c = 0; best && c < program.count; c++)
        solution[c] = best[c] * solver->unit[c];
    if (best)
        return QV_ANSWER_FOUND;
    return model.isProvenInfeasible() ? QV_ANSWER_NONE : QV_ANSWER_FAILED;
}
