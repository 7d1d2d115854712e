#include "cli/effects.h"

#include "cli/cells.h"
#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/output.h"

constexpr size_t FLUSH_BYTES = 256 << 10; /* the buffer stays in the L2 cache */

purelin_status check_effects_option(const cli_settings *settings, bool has_effects,
                                    purelin_error *error)
{
    const char *suffix = get_suffix(settings->effects);
    if (settings->effects && !has_effects)
        return PL_BAD_ARGUMENT(error, "--effects needs a model that is fitted with --absorb");
    if (promises_other_format(suffix))
        return PL_BAD_ARGUMENT(error, "--effects cannot write %s files: name the file .csv or .tsv",
                               suffix);
    return PURELIN_OK;
}

static purelin_status flush_buffer(output_file *file, output_buffer *buffer, purelin_error *error)
{
    size_t size = buffer->bytes.size;
    buffer->bytes.size = 0;
    return output_write(file, buffer->bytes.data, size, error);
}

static purelin_status write_rows(output_file *file, const text_format *format,
                                 output_buffer *buffer, const purelin_model *model,
                                 purelin_error *error)
{
    const purelin_report *report = purelin_model_report(model);
    const purelin_schema *schema = purelin_model_schema(model);
    append_name(format, buffer, "", "column");
    append_name(format, buffer, "", "level");
    for (size_t i = 0; i < report->output_count; i++)
        append_name(format, buffer, "effect_", report->outputs[i]);
    end_text_row(format, buffer, nullptr, 0, 0);

    const double *effects = report->effects;
    purelin_status status = PURELIN_OK;
    for (const purelin_column *column = schema->inputs;
         column < schema->inputs + schema->input_count; column++)
        for (size_t i = 0; !status && column->absorbed && i < column->level_count; i++) {
            check_allocation(append_cell(format, buffer, pl_string_from(column->name)) &&
                             append_cell(format, buffer, pl_string_from(column->levels[i])) &&
                             end_text_row(format, buffer, effects++, report->output_count,
                                          report->effect_count));
            if (buffer->bytes.size >= FLUSH_BYTES)
                status = flush_buffer(file, buffer, error);
        }
    return status ? status : flush_buffer(file, buffer, error);
}

purelin_status write_effects(const cli_settings *settings, const purelin_model *model,
                             purelin_error *error)
{
    output_file *file = nullptr;
    purelin_status status =
        check_effects_option(settings, purelin_model_report(model)->absorbed_count, error);
    if (status || !settings->effects || (status = output_open(&file, settings->effects, error)))
        return status;
    text_format format =
        choose_text_format(settings->effects, file->atomic.stream, settings->verbatim);
    output_buffer buffer = {};
    status = write_rows(file, &format, &buffer, model, error);
    pl_vector_free(&buffer.bytes);
    print_formula_note(buffer.counts.formula_cells);
    return status ? status : output_close(file, error);
}
