#include "cli/values.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "cli/memory.h"
#include "util/number.h"
#include "util/string_view.h"

constexpr size_t MAX_THREADS = 4096; /* more than any machine has cores */

/* Reads the digits at *text, and advances past them. */
static bool read_integer(const char **text, size_t max, size_t *value)
{
    if (!pl_is_digit(**text))
        return false;
    errno = 0;
    *value = strtoull(*text, (char **)text, 10);
    return !errno && *value <= max;
}

static const char *parse_integer(const char *text, size_t min, size_t max, size_t *value)
{
    if (read_integer(&text, max, value) && !*text && *value >= min)
        return nullptr;
    return max == SIZE_MAX ? format_string("an integer >= %zu", min)
                           : format_string("an integer from %zu to %zu", min, max);
}

/* NaN unless the text is a finite number. */
static double parse_real(const char *text)
{
    const char *end = text + strlen(text);
    double value = 0;
    return pl_parse_number(text, end, '.', &value) == end && isfinite(value) ? value : NAN;
}

static const char *parse_solver(const char *text, const char **solver)
{
    const char *names = "one of";
    *solver = text;
    for (size_t i = 0; purelin_solver_at(i); i++) {
        if (!strcmp(text, purelin_solver_at(i)->name))
            return nullptr;
        names = format_string("%s%s %s", names, i ? "," : "", purelin_solver_at(i)->name);
    }
    return names;
}

static const char *parse_ridge(const char *text, purelin_options *options)
{
    if (!strcmp(text, "gcv"))
        options->ridge_choice = PURELIN_RIDGE_GCV;
    else if (!strcmp(text, "loo"))
        options->ridge_choice = PURELIN_RIDGE_LOO;
    else
        options->ridge = parse_real(text);
    return options->ridge >= 0 ? nullptr : "a number >= 0, gcv or loo";
}

/* False if the opposite flag has set it. */
static bool set_header(purelin_header *header, purelin_header requested)
{
    bool agrees = *header == PURELIN_HEADER_DETECT || *header == requested;
    *header = requested;
    return agrees;
}

/* Sets marked[d] for each delay d of a list such as "0-3,12". */
static bool mark_delays(const char *text, bool *marked, size_t *max_delay)
{
    do {
        size_t first = 0;
        if (!read_integer(&text, PURELIN_MAX_DELAY, &first))
            return false;
        size_t last = first;
        if (*text == '-') {
            text++;
            if (!read_integer(&text, PURELIN_MAX_DELAY, &last) || last < first)
                return false;
        }
        memset(marked + first, true, last - first + 1);
        *max_delay = pl_max(*max_delay, last);
    } while (*text++ == ',');
    return !text[-1];
}

static const char *parse_delays(const char *text, purelin_table_options *data)
{
    bool *marked = allocate(PURELIN_MAX_DELAY + 1, sizeof *marked);
    size_t max_delay = 0;
    if (!mark_delays(text, marked, &max_delay))
        return format_string("delays up to %d, such as 0-3 or 1,2,12", PURELIN_MAX_DELAY);
    size_t *delays = allocate(max_delay + 1, sizeof *delays);
    for (size_t delay = 0; delay <= max_delay; delay++)
        if (marked[delay])
            delays[data->delay_count++] = delay;
    data->delays = delays;
    return nullptr;
}

const char *parse_value(value_type type, const char *text, void *field, cli_settings *settings)
{
    bool *flag = field;
    const char **string = field;
    double *real = field;
    switch (type) {
    case VALUE_FLAG:
        *flag = true;
        break;
    case VALUE_STRING:
    case VALUE_LIST: /* only a list may be repeated */
        *string = *string ? format_string("%s,%s", *string, text) : text;
        break;
    case VALUE_COUNT:
    case VALUE_EPOCHS:
        return parse_integer(text, type == VALUE_EPOCHS, SIZE_MAX, field);
    case VALUE_DEGREE:
        return parse_integer(text, 1, PURELIN_MAX_DEGREE, field);
    case VALUE_THREADS:
        return parse_integer(text, 1, MAX_THREADS, field);
    case VALUE_POSITIVE:
        *real = parse_real(text);
        return *real > 0 ? nullptr : "a number > 0";
    case VALUE_FRACTION:
        *real = parse_real(text);
        return *real > 0 && *real <= 1 ? nullptr : "a number > 0 and <= 1";
    case VALUE_RIDGE:
        return parse_ridge(text, &settings->fit);
    case VALUE_SOLVER:
        return parse_solver(text, field);
    case VALUE_MISSING:
        *flag = !strcmp(text, "error");
        return *flag || !strcmp(text, "drop") ? nullptr : "drop or error";
    case VALUE_HEADER:
        return set_header(field, PURELIN_HEADER_PRESENT) ? nullptr : "--no-header";
    case VALUE_NO_HEADER:
        return set_header(field, PURELIN_HEADER_ABSENT) ? nullptr : "--header";
    case VALUE_TARGET_FILE: /* parse_options allocates argc entries */
        ((const char **)settings->data.target_paths)[settings->data.target_path_count++] = text;
        break;
    case VALUE_DELAYS:
        return parse_delays(text, &settings->data);
    }
    return nullptr;
}
