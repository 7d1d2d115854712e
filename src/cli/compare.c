/* Runs every solver on the same rows, buffered in memory so that the times exclude parsing. */
#include <math.h>
#include <string.h>

#include "cli/buffered_source.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/fit_info.h"
#include "cli/json.h"
#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/options.h"
#include "cli/progress.h"
#include "cli/source_observer.h"
#include "cli/text_table.h"

constexpr size_t MAX_BUFFERED_BYTES = (size_t)2 << 30;
/* The reported time is the minimum over repeated fits, up to these limits. */
constexpr int MAX_TIMING_FITS = 9;
constexpr double MAX_TIMING_SECONDS = 0.25;
/* The timeout is max(MIN_TIMEOUT_SECONDS, TIMEOUT_FACTOR * the reference fit's time). */
constexpr double MIN_TIMEOUT_SECONDS = 10;
constexpr double TIMEOUT_FACTOR = 20;
/* Sparse rows skip the solvers that would hold more than this as a dense or Gram matrix. */
constexpr size_t MAX_DENSE_BYTES = 128 << 20;
constexpr double MAX_DIGITS = 16; /* of a double */

typedef struct {
    const char *solver, *method, *error_message;
    double seconds, digits, mse;
} solver_result;

typedef struct {
    const purelin_data *data;
    purelin_options options;
    const purelin_report *reference;
    double timeout;
} comparison;

static bool check_deadline(void *deadline, size_t pass, size_t rows)
{
    return progress_update(nullptr, pass, rows) && get_monotonic_seconds() < *(double *)deadline;
}

static purelin_status time_fit(const comparison *self, purelin_options options,
                               purelin_model **model, double *seconds, purelin_error *error)
{
    progress_start(options.solver ? options.solver : "reference", nullptr, options);
    double start = get_monotonic_seconds(), deadline = start + self->timeout;
    options.progress = check_deadline;
    options.progress_context = &deadline;
    purelin_status status = purelin_fit(self->data, &options, model, error);
    *seconds = get_monotonic_seconds() - start;
    progress_end();
    return status;
}

/* -log10 of the maximum over outputs of |D (w - w*)| / max(|D w*|, sd(y)), where w* is the
 * reference and D holds the inputs' standard deviations. */
static double count_correct_digits(const purelin_report *report, const purelin_report *reference)
{
    size_t m = reference->input_count;
    double max_error = 0;
    for (size_t i = 0; i < reference->output_count; i++) {
        double error_norm = 0, weight_norm = 0;
        for (size_t j = 0, index = i * m; j < m; j++, index++) {
            double sd = reference->input_sd[j];
            error_norm =
                hypot(error_norm, sd * (report->weights[index] - reference->weights[index]));
            weight_norm = hypot(weight_norm, sd * reference->weights[index]);
        }
        if (error_norm != 0)
            max_error =
                fmax(max_error, fmin(error_norm / fmax(weight_norm, reference->target_sd[i]), 1));
    }
    return fmin(fabs(log10(max_error)), MAX_DIGITS);
}

/* Why a solver is skipped, or null. */
static const char *explain_skipping(const comparison *self, const char *solver)
{
    size_t m = self->reference->input_count,
           bytes = pl_min(self->reference->rows, m) * m * sizeof(double);
    if (!get_sparse_inputs(self->data) || bytes <= MAX_DENSE_BYTES || !strcmp(solver, "auto") ||
        !strcmp(solver, "cg"))
        return nullptr;
    return format_string("skipped, as the sparse rows would need a dense matrix of %zu MiB",
                         bytes >> 20);
}

static solver_result benchmark_solver(comparison *self, const purelin_solver *solver)
{
    solver_result result = {solver->name, .method = "", .seconds = NAN, .digits = NAN, .mse = NAN};
    if ((result.error_message = explain_skipping(self, solver->name)))
        return result;
    purelin_options options =
        solver->iterative ? self->options : get_direct_options(&self->options);
    options.solver = solver->name;
    if (strcmp(solver->name, "rls") != 0)
        options.forget = 0;
    double total_seconds = 0;
    for (int i = 0; i < MAX_TIMING_FITS && total_seconds < MAX_TIMING_SECONDS; i++) {
        purelin_model *model = nullptr;
        purelin_error error = {};
        double seconds = 0;
        purelin_status status = time_fit(self, options, &model, &seconds, &error);
        if (status) {
            result.error_message = status == PURELIN_CANCELLED
                                       ? format_string("timed out after %.0f s", seconds)
                                       : substitute_flags(error.message);
            break;
        }
        if (i == 0) {
            const purelin_report *report = purelin_model_report(model);
            if (strcmp(report->solver, solver->name))
                result.method = format_string("%s", report->solver);
            result.digits = count_correct_digits(report, self->reference);
            result.mse = get_mean_mse(report);
        }
        purelin_model_free(model);
        result.seconds = fmin(result.seconds, seconds);
        total_seconds += seconds;
    }
    return result;
}

static void write_json(const solver_result *results, size_t count, const purelin_report *reference)
{
    printf("{\n  \"rows\": %zu,\n  \"solvers\": [", reference->rows);
    for (const solver_result *result = results; result < results + count; result++) {
        printf("%s\n    {\"solver\": \"%s\", \"seconds\": ", result > results ? "," : "",
               result->solver);
        json_write_number(stdout, result->seconds);
        fputs(", \"digits\": ", stdout);
        json_write_number(stdout, result->digits);
        fputs(", \"mse\": ", stdout);
        json_write_number(stdout, result->mse);
        fputs(", \"error\": ", stdout);
        json_write_string(stdout, result->error_message);
        putchar('}');
    }
    puts("\n  ]\n}");
}

static void print_results(const solver_result *results, size_t count,
                          const purelin_report *reference)
{
    printf("%s\nDigits are counted against a refined solution.%s\n\n", describe_training(reference),
           reference->output_count > 1 ? " The MSE is the outputs' mean." : "");
    text_table table = {};
    table_add(&table, ALIGN_LEFT, "solver");
    table_add(&table, ALIGN_RIGHT, "time (ms)");
    table_add(&table, ALIGN_RIGHT, "correct digits");
    table_add(&table, ALIGN_RIGHT, "training MSE");
    table_end_row(&table);
    for (const solver_result *result = results; result < results + count; result++) {
        table_add(&table, ALIGN_LEFT, result->solver);
        if (result->error_message) {
            for (int column = 0; column < 3; column++)
                table_add(&table, ALIGN_RIGHT, "-");
            table_add(&table, ALIGN_LEFT, format_name(result->error_message, SIZE_MAX));
        } else {
            table_add(&table, ALIGN_RIGHT, format_string("%.3f", 1e3 * result->seconds));
            table_add(&table, ALIGN_RIGHT, format_string("%.1f", result->digits));
            table_add_number(&table, result->mse, 10);
            table_add(&table, ALIGN_LEFT, result->method);
        }
        table_end_row(&table);
    }
    table_print(&table, stdout);
}

static purelin_status compare_solvers(const cli_settings *settings, const purelin_data *data,
                                      purelin_error *error)
{
    comparison self = {data, settings->fit, .timeout = INFINITY};
    purelin_options refined = get_direct_options(&settings->fit);
    refined.refine = true;
    purelin_model *reference = nullptr;
    double seconds = 0;
    purelin_status status = time_fit(&self, refined, &reference, &seconds, error);
    if (status)
        return status;
    print_fit_notes(reference);
    self.reference = purelin_model_report(reference);
    self.timeout = fmax(MIN_TIMEOUT_SECONDS, TIMEOUT_FACTOR * seconds);
    if (self.options.ridge_choice) { /* reuse the penalties that the reference chose */
        self.options.ridge_choice = PURELIN_RIDGE_GIVEN;
        self.options.ridges = self.reference->ridge;
        self.options.ridge_count = self.reference->output_count;
    }

    size_t count = 0;
    while (purelin_solver_at(count))
        count++;
    solver_result *results = allocate(count, sizeof *results);
    for (size_t i = 0; i < count; i++)
        results[i] = benchmark_solver(&self, purelin_solver_at(i));
    (settings->json ? write_json : print_results)(results, count, self.reference);
    purelin_model_free(reference);
    return PURELIN_OK;
}

static purelin_status run_compare(const cli_settings *settings, purelin_error *error)
{
    purelin_table *table = nullptr;
    purelin_data data = {};
    bool complete = false;
    purelin_status status = purelin_table_open(&settings->data, &table, error);
    if (!status) {
        purelin_options options = progress_start("reading", table, settings->fit);
        status = buffer_rows(purelin_table_source(table), MAX_BUFFERED_BYTES, &options, &data,
                             &complete, error);
        progress_end();
    }
    print_table_notes(table);
    if (!status && !complete)
        print_note("comparing on the first %zu rows, which fill %zu GiB", get_targets(&data)->rows,
                   MAX_BUFFERED_BYTES >> 30);
    if (!status)
        status = compare_solvers(settings, &data, error);
    purelin_table_close(table);
    return status;
}

const command compare_command = {
    .name = "compare",
    .operands = "DATA... -y COLS",
    .summary = "time every solver on this data, and count its correct digits",
    .description =
        "Reads DATA into memory and runs every solver on it. Prints each one's time, its "
        "correct\ndigits against a refined solution, and its training MSE, or why it "
        "failed.",
    .examples = "  purelin compare houses.csv -y price\n"
                "  purelin compare houses.csv -y price -x area --poly 8 --json\n",
    .options = TARGET_OPTIONS | INPUT_OPTIONS | LOSS_OPTIONS | RULE_OPTIONS | READING_OPTIONS |
               PRINT_OPTIONS,
    .run = run_compare,
};
