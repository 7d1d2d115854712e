#include "cli/command.h"
#include "cli/json.h"
#include "cli/messages.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/unseen.h"

static void write_json(const purelin_model *model, const purelin_scores *scores)
{
    constexpr int REGRESSION_FIELDS = 5;
    constexpr int CLASSIFIER_FIELDS = 8;
    const purelin_report *report = purelin_model_report(model);
    size_t k = report->output_count, c = report->class_count;
    double rows = (double)scores->rows, dropped = (double)scores->dropped_rows;
    purelin_field fields[CLASSIFIER_FIELDS] = {
        {"rows", .numbers = &rows, .whole = true},
        {"dropped_rows", .numbers = &dropped, .whole = true},
        {"outputs", 1, {k}, .texts = report->outputs},
        {"mse", 1, {k}, .numbers = scores->mse},
        {"r2", 1, {k}, .numbers = scores->r2},
        {"accuracy", .numbers = &scores->accuracy},
        {"classes", 1, {c}, .texts = report->classes},
        {"confusion", 2, {c, c}, .numbers = scores->confusion, .whole = true},
    };
    json_write_fields(stdout, fields,
                      c ? CLASSIFIER_FIELDS - !scores->confusion : REGRESSION_FIELDS);
}

static purelin_status run_score(const cli_settings *settings, purelin_error *error)
{
    const purelin_model *model = settings->model;
    purelin_table *table = nullptr;
    purelin_scores *scores = nullptr;
    purelin_status status =
        purelin_table_open_to_score(&settings->data, purelin_model_schema(model), &table, error);
    purelin_options options = progress_start("scoring", table, settings->fit);
    record_unseen_levels(model, &options);
    if (!status)
        status = purelin_score_source(model, purelin_table_source(table), &options, &scores, error);
    progress_end();
    print_unseen_levels(model, &options);
    print_table_notes(table);
    if (!status && scores->dropped_rows)
        print_note("dropped %s with a missing cell or an unseen level",
                   format_count(scores->dropped_rows, "row"));
    if (!status && settings->json)
        write_json(model, scores);
    else if (!status)
        print_scores(stdout, model, scores, settings->full);
    purelin_free(scores);
    purelin_table_close(table);
    return status;
}

const command score_command = {
    .name = "score",
    .operands = "MODEL DATA...",
    .summary = "measure a model's error on other data",
    .description = "Prints MODEL's error on DATA, or a classifier's accuracy and confusion table. "
                   "The\ntargets are the columns that it was trained on, unless -y names others.",
    .examples = "  purelin score houses.safetensors houses.csv\n"
                "  purelin score houses.safetensors houses.csv --json\n",
    .options = TARGET_OPTIONS | READING_OPTIONS | PRINT_OPTIONS,
    .has_model_operand = true,
    .run = run_score,
};
