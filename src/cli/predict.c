#include "cli/command.h"
#include "cli/fit_info.h"
#include "cli/messages.h"
#include "cli/progress.h"
#include "cli/unseen.h"
#include "cli/writer.h"

static void print_output_notes(const purelin_schema *schema, const output_counts *counts)
{
    bool has_delays = get_max_delay(schema) > 0;
    if (counts->nan_rows)
        print_note("the prediction is NaN for %zu of %s: an input is missing%s", counts->nan_rows,
                   format_count(counts->rows, "row"),
                   has_delays ? ", a level is unseen, or the history is too short"
                              : " or a level is unseen");
    print_formula_note(counts->formula_cells);
}

static purelin_status run_predict(const cli_settings *settings, purelin_error *error)
{
    const purelin_schema *schema = purelin_model_schema(settings->model);
    purelin_table *table = nullptr;
    writer sink = {};
    purelin_status status = purelin_table_open_to_predict(&settings->data, schema, &table, error);
    if (!status)
        status = writer_open(&sink, settings, table, error);
    if (!status) {
        purelin_options options = progress_start("predicting", table, settings->fit);
        record_unseen_levels(settings->model, &options);
        if (sink.format.is_terminal) /* the rows themselves show the progress */
            options.progress = nullptr;
        status = purelin_predict_source(settings->model, purelin_table_source(table), &options,
                                        &sink.callbacks, error);
        progress_end();
        print_unseen_levels(settings->model, &options);
    }
    if (!status)
        status = writer_close(&sink, error);
    print_table_notes(table);
    if (!status)
        print_output_notes(schema, &sink.written);
    purelin_table_close(table);
    return status;
}

const command predict_command = {
    .name = "predict",
    .operands = "MODEL DATA... [-o OUT]",
    .summary = "apply a model to new rows",
    .description = "Finds MODEL's inputs in DATA by name, and writes one row for each row read: as "
                   "CSV on\nstandard output, or to OUT as .csv, .tsv or .npy. Where an input is "
                   "missing or a level\nunseen, the prediction is NaN.",
    .examples = "  purelin predict houses.safetensors for-sale.csv --keep street\n"
                "  purelin predict houses.safetensors for-sale.csv -o prices.npy\n",
    .options = PREDICT_OPTIONS | ESCAPE_OPTIONS | READING_OPTIONS | OUTPUT_OPTIONS,
    .has_model_operand = true,
    .run = run_predict,
};
