#include "cli/unseen.h"

#include <stdlib.h>
#include <string.h>

#include "cli/describe.h"
#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/text_table.h"

/* Keeps the first level in sorted order, so that the note does not depend on the threads. */
static void record_level(void *context, size_t input, const char *level)
{
    char **example = (char **)context + input;
    char *copy = !*example || strcmp(level, *example) < 0 ? strdup(level) : nullptr;
    if (copy) {
        free(*example);
        *example = copy;
    }
}

void record_unseen_levels(const purelin_model *model, purelin_options *options)
{
    options->unseen_level = record_level;
    options->unseen_level_context =
        allocate(purelin_model_schema(model)->input_count, sizeof(char *));
}

void print_unseen_levels(const purelin_model *model, const purelin_options *options)
{
    const purelin_schema *schema = purelin_model_schema(model);
    char *const *examples = options->unseen_level_context;
    for (size_t j = 0, listed_count = 0; j < schema->input_count; j++)
        if (examples[j] && listed_count++ < MAX_LISTED_NAMES)
            print_note("column '%s' has a level that the model has not seen, such as '%s'",
                       format_name(schema->inputs[j].name, MAX_NAME_WIDTH),
                       format_name(examples[j], MAX_NAME_WIDTH));
}
