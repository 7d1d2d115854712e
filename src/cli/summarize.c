#include "cli/command.h"
#include "cli/describe.h"
#include "cli/json.h"
#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/output.h"
#include "cli/summaries.h"

static purelin_field make_names_field(const char *name, const purelin_column *columns, size_t count)
{
    const char **texts = allocate(count, sizeof *texts);
    for (size_t j = 0; j < count; j++)
        texts[j] = columns[j].name;
    return (purelin_field){.name = name, .dimensions = 1, .shape = {count}, .texts = texts};
}

static void print_result(const cli_settings *settings, const purelin_summary *summary)
{
    static const purelin_schema no_columns;
    const purelin_schema *schema = purelin_summary_schema(summary);
    schema = schema ? schema : &no_columns;
    size_t rows = purelin_summary_rows(summary), dropped = purelin_summary_dropped_rows(summary);
    size_t columns = schema->input_count + schema->target_count;
    double *missing = allocate(columns + 1, sizeof *missing);
    for (size_t j = 0; j <= columns; j++)
        missing[j] = (double)purelin_summary_missing(summary, j);
    if (dropped)
        print_note("%s", describe_missing_cells(schema, dropped, missing));

    FILE *out = get_result_stream(settings);
    const purelin_field fields[] = {
        {.name = "rows", .numbers = &(double){(double)rows}, .whole = true},
        {.name = "dropped_rows", .numbers = &(double){(double)dropped}, .whole = true},
        make_names_field("inputs", schema->inputs, schema->input_count),
        make_names_field("targets", schema->targets, schema->target_count)};
    if (settings->json)
        json_write_fields(out, fields, COUNT_OF(fields));
    else
        fprintf(out, "Summarized %s: %s, %s.\n", format_count(rows, "row"),
                format_count(schema->input_count, "input column"),
                format_count(schema->target_count, "target"));
}

static purelin_status run_summarize(const cli_settings *settings, purelin_error *error)
{
    if (!settings->output)
        return PL_BAD_ARGUMENT(
            error, "summarize needs an output: give a file with -o, or -o - for standard output");
    purelin_summary *summary = nullptr;
    void *bytes = nullptr;
    size_t size = 0;
    purelin_status status = summarize_data(settings, &summary, error);
    if (!status)
        status = purelin_summary_encode(summary, &bytes, &size, error);
    if (!status)
        status = output_write_file(settings->output, bytes, size, error);
    if (!status)
        print_result(settings, summary);
    purelin_summary_free(summary);
    return status;
}

const command summarize_command = {
    .name = "summarize",
    .operands = "DATA... [-y COLS] -o SUMMARY",
    .summary = "reduce rows, or summaries, to one summary that fit takes as DATA",
    .description =
        "Writes the sufficient statistics of DATA to SUMMARY, whose size does not grow with the\n"
        "rows. DATA may be summaries too, with their columns in any order, and any levels.",
    .examples = "  purelin summarize houses.csv -y price -o houses.sum\n"
                "  purelin fit houses.sum --ignore age --ridge gcv\n"
                "  purelin summarize houses.sum -x area,rooms -o fewer.sum\n",
    .options = TARGET_OPTIONS | INPUT_OPTIONS | READING_OPTIONS | OUTPUT_OPTIONS | PRINT_OPTIONS,
    .accepts_summaries = true,
    .run = run_summarize,
};
