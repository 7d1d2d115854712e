#include "cli/command.h"
#include "cli/describe.h"
#include "cli/effects.h"
#include "cli/json.h"
#include "cli/output.h"
#include "cli/print.h"

static purelin_status run_show(const cli_settings *settings, purelin_error *error)
{
    purelin_status status = write_effects(settings, settings->model, error);
    if (status)
        return status;
    FILE *out = get_result_stream(settings);
    print_fit_notes(settings->model);
    if (settings->json) {
        json_write_model(out, settings->model);
    } else {
        print_columns(out, settings->model, settings->full);
        fputc('\n', out);
        print_model(out, settings->model, settings->full);
    }
    return PURELIN_OK;
}

const command show_command = {
    .name = "show",
    .operands = "MODEL",
    .summary = "print what a saved model holds",
    .description = "Prints the columns that MODEL reads, and the result of the fit that made it.",
    .examples = "  purelin show houses.safetensors\n"
                "  purelin show houses.safetensors --json\n",
    .options = EFFECTS_OPTIONS | ESCAPE_OPTIONS | PRINT_OPTIONS,
    .has_model_operand = true,
    .run = run_show,
};
