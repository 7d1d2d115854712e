#include "cli/fit.h"

#include "cli/describe.h"
#include "cli/effects.h"
#include "cli/json.h"
#include "cli/messages.h"
#include "cli/output.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/report/page.h"
#include "cli/source_observer.h"
#include "cli/summaries.h"
#include "util/options.h"
#include "util/size.h"

/* Statistics invert the Gram matrix. With more levels or sparse inputs, that may cost far more than
 * the fit, so --report does not enable them. */
constexpr size_t MAX_REPORT_STATS_SPARSE_INPUTS = 4096;

static purelin_status write_model_file(const char *path, const purelin_model *model,
                                       purelin_error *error)
{
    void *bytes = nullptr;
    size_t size = 0;
    purelin_status status = purelin_model_encode(model, &bytes, &size, error);
    return status ? status : output_write_file(path, bytes, size, error);
}

/* Prints the notes and the result, and writes the output files. `table` may be null. */
static purelin_status write_results(const cli_settings *settings, const purelin_model *model,
                                    const purelin_table *table, purelin_error *error)
{
    print_fit_notes(model);
    purelin_status status = write_effects(settings, model, error);
    if (!status && settings->report)
        status = write_report(settings, model, table, error);
    if (!status && settings->output)
        status = write_model_file(settings->output, model, error);
    FILE *out = get_result_stream(settings);
    if (!status && settings->json)
        json_write_model(out, model);
    else if (!status)
        print_model(out, model, settings->full);
    return status;
}

/* The levels that get weights. A column whose levels are not yet read counts as one. */
static size_t count_listed_levels(const purelin_schema *schema)
{
    size_t count = 0;
    for (size_t j = 0; j < schema->input_count; j++)
        if (schema->inputs[j].categorical && !schema->inputs[j].absorbed)
            count += pl_max(schema->inputs[j].level_count, 1);
    return count;
}

/* --report enables statistics wherever they are valid and cheap. `row_count` is 0 if unknown. */
static purelin_options get_fit_options(const cli_settings *settings, const purelin_schema *schema,
                                       size_t row_count, bool is_sparse)
{
    purelin_options options = settings->fit;
    options.stats |= settings->report && !pl_is_penalized(&options) && !options.solver && schema &&
                     !schema->targets[0].categorical &&
                     (!row_count || row_count > schema->input_count) &&
                     (is_sparse ? schema->input_count : count_listed_levels(schema)) <=
                         MAX_REPORT_STATS_SPARSE_INPUTS;
    return options;
}

/* Only a fit shows how many levels there are, so this adds the statistics by a second one. */
static purelin_status fit_then_add_stats(const fit_steps *steps, const purelin_source *source,
                                         purelin_options options, purelin_model **model,
                                         purelin_error *error)
{
    purelin_status status =
        source->rewinds ? PURELIN_OK : purelin_summary_new(&options.keep, error);
    purelin_summary *summary = options.keep;
    options.stats = false;
    if (!status && !(status = steps->fit(source, &options, model, error)) &&
        count_listed_levels(purelin_model_schema(*model)) <= MAX_REPORT_STATS_SPARSE_INPUTS) {
        purelin_model_free(*model);
        options.stats = true;
        options.keep = nullptr;
        status = summary ? purelin_summary_solve(summary, &options, model, error)
                         : steps->fit(source, &options, model, error);
    }
    purelin_summary_free(summary);
    return status;
}

static purelin_status fit_summaries(const cli_settings *settings, purelin_error *error)
{
    purelin_summary *summary = nullptr;
    purelin_model *model = nullptr;
    purelin_status status = summarize_data(settings, &summary, error);
    purelin_options options = get_fit_options(settings, purelin_summary_schema(summary),
                                              purelin_summary_rows(summary), false);
    if (!status)
        status = purelin_summary_solve(summary, &options, &model, error);
    if (!status)
        status = write_results(settings, model, nullptr, error);
    purelin_model_free(model);
    purelin_summary_free(summary);
    return status;
}

purelin_status run_fit(const cli_settings *settings, const fit_steps *steps, purelin_error *error)
{
    if (!steps->is_secondary && find_summary_path(&settings->data))
        return fit_summaries(settings, error);
    purelin_table *table = nullptr;
    purelin_model *model = nullptr;
    label_detector labels = {};
    purelin_status status = check_effects_option(settings, settings->data.absorb, error);
    if (!status && !(status = steps->open(&settings->data, &table, error))) {
        source_observer observer = {purelin_table_source(table), detect_labels, &labels};
        purelin_source source = wrap_source(&observer);
        purelin_options options =
            get_fit_options(settings, source.schema, source.rows, source.row_nonzeros > 0);
        if (!steps->is_secondary)
            options = progress_start("training", table, options);
        status = options.stats && !settings->fit.stats && count_listed_levels(source.schema)
                     ? fit_then_add_stats(steps, &source, options, &model, error)
                     : steps->fit(&source, &options, &model, error);
        progress_end();
    }
    if (!status && steps->gather)
        status = steps->gather(table, &labels, error);
    if (!steps->is_secondary)
        print_table_notes(table);
    if (!status && !steps->is_secondary) {
        print_label_note(&labels, model, settings->data.target_path_count > 0);
        status = write_results(settings, model, table, error);
    }
    purelin_model_free(model);
    purelin_table_close(table);
    return status;
}

static purelin_status run_local_fit(const cli_settings *settings, purelin_error *error)
{
    return run_fit(settings, &(fit_steps){.open = purelin_table_open, .fit = purelin_fit_source},
                   error);
}

const command fit_command = {
    .name = "fit",
    .operands = "DATA... -y COLS [-o MODEL]",
    .summary = "train, print the result, and save the model",
    .description =
        "Trains a layer on DATA, prints its weights and training errors, and saves it to "
        "MODEL,\na safetensors file. DATA may be summaries, which have their targets already.",
    .examples = "  purelin fit houses.csv -y price -o houses.safetensors\n"
                "  purelin fit houses.csv -y price -x area,age --poly 2 --stats\n"
                "  purelin fit houses.csv -y price --ridge loo --report houses.html\n"
                "  purelin fit houses.csv -y price --absorb district --effects districts.csv\n"
                "  purelin fit houses.csv -y district -x area,age\n"
                "  purelin fit demand.csv -y demand -x demand --delays 1,2,12\n",
    .options = TARGET_OPTIONS | INPUT_OPTIONS | LOSS_OPTIONS | RULE_OPTIONS | FIT_OPTIONS |
               READING_OPTIONS | OUTPUT_OPTIONS | EFFECTS_OPTIONS | ESCAPE_OPTIONS | PRINT_OPTIONS,
    .accepts_summaries = true,
    .run = run_local_fit,
};
