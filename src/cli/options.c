#include "cli/options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/memory.h"
#include "cli/values.h"
#include "util/error.h"

typedef struct {
    const char *heading; /* starts a section of the help; the other fields are then unset */
    option_group group;
    char short_name;
    const char *name, *value; /* `value` is the help's metavariable; null for a flag */
    value_type type;
    size_t offset;     /* of the field in cli_settings */
    const char *field; /* its name, such as "data.targets" */
    const char *help;
} command_option;

/* clang-format off */
#define HEADING(text) {.heading = (text)}
#define OPTION(group, short_name, name, value, type, field, help) \
    {nullptr, group##_OPTIONS, short_name, name, value, VALUE_##type, offsetof(cli_settings, field), \
     #field, help}

static const command_option options[] = {
    HEADING("Columns"),
    OPTION(TARGET, 'y', "target", "COLS", LIST, data.targets, "the outputs"),
    OPTION(TARGET, 0, "target-file", "FILE", TARGET_FILE, data.target_paths,
           "take the outputs from a second file; once for each DATA"),
    OPTION(INPUT, 'x', "inputs", "COLS", LIST, data.inputs, "the inputs (all other columns)"),
    OPTION(INPUT, 0, "ignore", "COLS", LIST, data.ignore, "columns that are not inputs"),
    OPTION(TARGET, 0, "row-weights", "COL", STRING, data.row_weights, "the weight of each row (1)"),
    OPTION(INPUT, 0, "categorical", "COLS", LIST, data.categorical,
           "treat these as levels, even if they hold numbers"),
    OPTION(INPUT, 0, "absorb", "COLS", LIST, data.absorb,
           "fit a fixed effect for each level of these columns"),
    OPTION(INPUT, 0, "classify", nullptr, FLAG, data.classify,
           "the target holds labels (on for a text target)"),
    OPTION(INPUT, 0, "poly", "D", DEGREE, data.degree, "add powers 2 to D of each numeric input"),
    OPTION(INPUT, 0, "delays", "LIST", DELAYS, data.delays,
           "use lagged inputs, such as 0-3 or 1,2,12 (0)"),
    OPTION(PREDICT, 0, "keep", "COLS", LIST, data.keep, "copy these columns to the output"),
    OPTION(PREDICT, 0, "scores", nullptr, FLAG, scores, "add a classifier's raw outputs"),

    HEADING("Training"),
    OPTION(LOSS, 0, "no-bias", nullptr, FLAG, fit.no_bias, "fit through the origin"),
    OPTION(LOSS, 0, "ridge", "ALPHA", RIDGE, fit.ridge,
           "the penalty (0), or gcv or loo to choose it"),
    OPTION(FIT, 0, "solver", "NAME", SOLVER, fit.solver, "one of the solvers below (auto)"),
    OPTION(FIT, 0, "stats", nullptr, FLAG, fit.stats, "standard errors, t, p, 95% intervals and F"),
    OPTION(FIT, 0, "device", "cpu|cuda", STRING, fit.device, "where the summary is computed (cpu)"),

    HEADING("Iterative rules"),
    OPTION(RULE, 0, "rate", "R", POSITIVE, fit.rate, "the learning rate (a stable one)"),
    OPTION(RULE, 0, "epochs", "N", EPOCHS, fit.epochs, "stop after N epochs (once converged)"),
    OPTION(RULE, 0, "goal", "MSE", POSITIVE, fit.goal, "stop at this MSE"),
    OPTION(RULE, 0, "forget", "F", FRACTION, fit.forget, "the forgetting factor of rls (1)"),

    HEADING("Reading"),
    OPTION(READING, 0, "missing", "drop|error", MISSING, data.missing_is_error,
           "how to treat a row with a missing cell (drop)"),
    OPTION(READING, 0, "na", "LIST", LIST, data.missing_codes,
           "additional codes for a missing cell, such as -200"),
    OPTION(READING, 0, "delimiter", "CHAR", STRING, data.delimiter,
           "a character, tab or space (from the file)"),
    OPTION(READING, 0, "decimal", "CHAR", STRING, data.decimal, "a point or a comma (from the file)"),
    OPTION(READING, 0, "header", nullptr, HEADER, data.header, "the first row holds names"),
    OPTION(READING, 0, "no-header", nullptr, NO_HEADER, data.header, "the first row holds data"),
    OPTION(READING, 0, "skip", "N", COUNT, data.skip, "skip N lines before the table"),
    OPTION(READING, 0, "encoding", "NAME", STRING, data.encoding, "the text's encoding (UTF-8)"),
    OPTION(READING, 0, "features", "RANGE", STRING, data.features,
           "svmlight's indices, as 0-999, or N for 1-N (from the files)"),
    OPTION(READING, 0, "threads", "N", THREADS, fit.threads, "threads to use (the cores available)"),

    HEADING("Results"),
    OPTION(OUTPUT, 'o', "output", "FILE", STRING, output, "the file to write"),
    OPTION(FIT, 0, "report", "FILE.html", STRING, report, "write an HTML report with plots"),
    OPTION(EFFECTS, 0, "effects", "FILE", STRING, effects, "write the fixed effects as CSV"),
    OPTION(ESCAPE, 0, "verbatim", nullptr, FLAG, verbatim,
           "do not escape CSV text that a spreadsheet or terminal would execute"),
    OPTION(PRINT, 0, "json", nullptr, FLAG, json, "print one JSON object, not tables"),
    OPTION(PRINT, 0, "full", nullptr, FLAG, full, "do not abridge large tables"),
    OPTION(COMMON, 'h', "help", nullptr, FLAG, help, "print this help"),
};
/* clang-format on */

constexpr int OPTION_COUNT = COUNT_OF(options);
constexpr int OPERAND = 1; /* getopt's code for a non-option argument */

typedef struct {
    const command *selected;
    cli_settings *settings;
    bool seen[OPTION_COUNT];
    const char **operands;
    size_t operand_count;
} parser;

static bool accepts_option(const command *selected, const command_option *option)
{
    return option->group & (selected->options | COMMON_OPTIONS);
}

void print_options(const command *selected)
{
    const char *heading = nullptr;
    for (const command_option *option = options; option < options + OPTION_COUNT; option++) {
        if (option->heading)
            heading = option->heading;
        if (!accepts_option(selected, option))
            continue;
        if (heading)
            printf("\n%s:\n", heading);
        heading = nullptr;
        printf("  %3s --%-19s %s\n",
               option->short_name ? format_string("-%c,", option->short_name) : "",
               format_string("%s %s", option->name, option->value ? option->value : ""),
               option->help);
    }
}

/* The command's spelling of `field` or `field=value`; nullptr if no option has that field. */
static const char *find_flag(const char *reference)
{
    static const char *const exceptions[][2] = {{"header=present", "--header"},
                                                {"header=absent", "--no-header"},
                                                {"missing_is_error=false", "--missing drop"},
                                                {"missing_is_error=true", "--missing error"}};
    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (!strcmp(reference, exceptions[i][0]))
            return exceptions[i][1];
    size_t length = strcspn(reference, "=");
    for (const command_option *option = options; option < options + OPTION_COUNT; option++) {
        const char *member = option->field ? strchr(option->field, '.') : nullptr;
        if (member && strlen(member + 1) == length && !strncmp(member + 1, reference, length))
            return reference[length] && option->value
                       ? format_string("--%s %s", option->name, reference + length + 1)
                       : format_string("--%s", option->name);
    }
    return nullptr;
}

const char *substitute_flags(const char *message)
{
    const char *result = "", *open = strchr(message, '`'), *close = nullptr;
    for (; open && (close = strchr(open + 1, '`')); open = close) {
        const char *flag = find_flag(format_string("%.*s", (int)(close - open - 1), open + 1));
        if (flag) {
            result = format_string("%s%.*s%s", result, (int)(open - message), message, flag);
            message = close + 1;
            close = strchr(message, '`');
        }
    }
    return format_string("%s%s", result, message);
}

static void build_getopt_tables(char *short_options, struct option *long_options)
{
    /* Return the operands in order, and ':' for a missing value. */
    short_options = stpcpy(short_options, "-:");
    for (const command_option *option = options; option < options + OPTION_COUNT; option++) {
        if (option->name)
            *long_options++ = (struct option){option->name, option->value != nullptr, nullptr, 0};
        if (option->short_name)
            *short_options++ = option->short_name;
        if (option->short_name && option->value)
            *short_options++ = ':';
    }
}

/* Finds the option by its full name; getopt would also accept an abbreviation. */
static const command_option *find_option(const char *argument, int code)
{
    bool is_long = argument[1] == '-';
    size_t length = strcspn(argument + 2, "=");
    for (const command_option *option = options; option < options + OPTION_COUNT; option++) {
        if (!option->name)
            continue;
        if (is_long ? strlen(option->name) == length && !strncmp(option->name, argument + 2, length)
                    : option->short_name == code)
            return option;
    }
    return nullptr;
}

static purelin_status report_unknown_option(const command *selected, const char *argument,
                                            purelin_error *error)
{
    constexpr int MATCHED_PREFIX_LENGTH = 3; /* of an option that is suggested */
    const char *start = argument + strspn(argument, "-"), *suggestions = "";
    size_t length = pl_min(strcspn(start, "="), MATCHED_PREFIX_LENGTH);
    for (const command_option *option = options; option < options + OPTION_COUNT; option++)
        if (length > 1 && accepts_option(selected, option) && !strncmp(option->name, start, length))
            suggestions =
                format_string("%s%s --%s", suggestions, *suggestions ? " or" : "", option->name);
    if (*suggestions)
        return PL_BAD_ARGUMENT(error, "unknown option '%s'; did you mean%s?", argument,
                               suggestions);
    return PL_BAD_ARGUMENT(error, "unknown option '%s'; '%s %s --help' lists the options", argument,
                           program_name, selected->name);
}

static purelin_status parse_option(parser *self, const char *argument, int code,
                                   purelin_error *error)
{
    const command_option *option = find_option(argument, code == ':' ? optopt : code);
    if (!option)
        return report_unknown_option(self->selected, argument, error);
    const char *name = option->name;
    if (!accepts_option(self->selected, option))
        return PL_BAD_ARGUMENT(error, "--%s does not apply to '%s'", name, self->selected->name);
    if (code == '?')
        return PL_BAD_ARGUMENT(error, "--%s takes no value", name);
    if (code == ':' || (option->value && !*optarg))
        return PL_BAD_ARGUMENT(error, "--%s needs a value: --%s %s", name, name, option->value);
    bool is_repeatable = option->type == VALUE_LIST || option->type == VALUE_TARGET_FILE;
    if (self->seen[option - options] && option->value && !is_repeatable)
        return PL_BAD_ARGUMENT(error, "--%s is given twice", name);
    self->seen[option - options] = true;

    void *field = (char *)self->settings + option->offset;
    const char *expected = parse_value(option->type, optarg, field, self->settings);
    if (expected && option->value)
        return PL_BAD_ARGUMENT(error, "--%s needs %s, not '%s'", name, expected, optarg);
    if (expected)
        return PL_BAD_ARGUMENT(error, "--%s contradicts %s", name, expected);
    return PURELIN_OK;
}

static purelin_status parse_operands(const parser *self, purelin_error *error)
{
    const command *selected = self->selected;
    size_t model_count = selected->has_model_operand, count = self->operand_count;
    bool has_data_operands = selected->options & READING_OPTIONS;
    if (count < model_count + has_data_operands)
        return PL_BAD_ARGUMENT(error, "%s is missing; usage: %s %s %s",
                               count < model_count ? "MODEL" : "DATA", program_name, selected->name,
                               selected->operands);
    if (count > model_count && !has_data_operands)
        return PL_BAD_ARGUMENT(error, "unexpected argument '%s'; usage: %s %s %s",
                               self->operands[model_count], program_name, selected->name,
                               selected->operands);
    self->settings->model_path = model_count ? self->operands[0] : nullptr;
    self->settings->data.paths = self->operands + model_count;
    self->settings->data.path_count = count - model_count;
    return PURELIN_OK;
}

purelin_status parse_options(const command *selected, int argc, char **argv, cli_settings *settings,
                             purelin_error *error)
{
    char short_options[2 * OPTION_COUNT] = {};
    struct option long_options[OPTION_COUNT + 1] = {};
    build_getopt_tables(short_options, long_options);
    parser self = {selected, settings, .operands = allocate((size_t)argc, sizeof(char *))};
    settings->data.target_paths = allocate((size_t)argc, sizeof(char *));

    while (!settings->help) {
        const char *argument = argv[optind];
        int code = getopt_long(argc, argv, short_options, long_options, nullptr);
        purelin_status status = PURELIN_OK;
        if (code == -1)
            break;
        if (code == OPERAND)
            self.operands[self.operand_count++] = optarg;
        else if ((status = parse_option(&self, argument, code, error)))
            return status;
    }
    while (optind < argc) /* those after "--" */
        self.operands[self.operand_count++] = argv[optind++];
    return settings->help ? PURELIN_OK : parse_operands(&self, error);
}
