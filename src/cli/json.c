#include "cli/json.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/messages.h"
#include "cli/options.h"
#include "util/number.h"

static bool is_plain_ascii(const char *text)
{
    while (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
        text++;
    return !*text;
}

void json_write_string(FILE *out, const char *text)
{
    if (text && is_plain_ascii(text)) { /* without allocations, as there may be millions */
        fprintf(out, "\"%s\"", text);
        return;
    }
    json_t *string = text ? json_string(text) : nullptr;
    char *encoded = json_dumps(string, JSON_ENCODE_ANY);
    /* Jansson escapes only U+0000 to U+001F. The other escapes are valid JSON too. */
    fputs(encoded ? escape_text(encoded, false) : "null", out);
    free(encoded);
    json_decref(string);
}

/* Always with a point or an exponent: as an integer, -0 would lose its sign in many readers. */
void json_write_number(FILE *out, double value)
{
    char text[PL_NUMBER_TEXT_SIZE];
    pl_format_number(value, text);
    fputs(isfinite(value) ? text : "null", out);
    if (isfinite(value) && !strpbrk(text, ".e"))
        fputs(".0", out);
}

/* Writes the subarray at `depth` that starts at *next_index, and advances that index. */
static void write_slice(FILE *out, const purelin_field *field, size_t depth, size_t *next_index)
{
    if (depth < field->dimensions) {
        fputc('[', out);
        for (size_t i = 0; i < field->shape[depth]; i++) {
            fputs(i ? ", " : "", out);
            write_slice(out, field, depth + 1, next_index);
        }
        fputc(']', out);
        return;
    }
    size_t index = (*next_index)++;
    if (field->texts && !strcmp(field->name, "notes"))
        json_write_string(out, substitute_flags(field->texts[index]));
    else if (field->texts)
        json_write_string(out, field->texts[index]);
    else if (field->whole && isfinite(field->numbers[index]))
        fprintf(out, "%.0f", field->numbers[index]);
    else
        json_write_number(out, field->numbers[index]);
}

static void write_member(FILE *out, const purelin_field *field, size_t index)
{
    fprintf(out, "%s\n  \"%s\": ", index ? "," : "{", field->name);
    write_slice(out, field, 0, &(size_t){0});
}

void json_write_fields(FILE *out, const purelin_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        write_member(out, &fields[i], i);
    fputs("\n}\n", out);
}

/* A list for each absorbed column, so that together they name the effects. */
static void write_absorbed_levels(FILE *out, const purelin_schema *schema)
{
    fputs(",\n  \"absorbed_levels\": [", out);
    for (size_t j = 0, written_count = 0; j < schema->input_count; j++) {
        const purelin_column *column = &schema->inputs[j];
        if (!column->absorbed || !column->levels)
            continue;
        fputs(written_count++ ? ", " : "", out);
        write_slice(out,
                    &(purelin_field){"levels", 1, {column->level_count}, .texts = column->levels},
                    0, &(size_t){0});
    }
    fputc(']', out);
}

void json_write_model(FILE *out, const purelin_model *model)
{
    purelin_field field;
    for (size_t i = 0; purelin_model_field(model, i, &field); i++)
        write_member(out, &field, i);
    if (purelin_model_report(model)->absorbed_count)
        write_absorbed_levels(out, purelin_model_schema(model));
    fputs("\n}\n", out);
}
