/* A command, and the settings parsed from the command line. */
#pragma once

#include "purelin.h"
#include "purelin_table.h"

typedef struct {
    const char *model_path; /* the operand MODEL */
    purelin_model *model;   /* loaded from it before the command runs */
    purelin_table_options data;
    purelin_options fit;
    const char *output, *report, *effects;
    bool scores, verbatim, json, full, help;
} cli_settings;

/* Each option belongs to one group, and a command accepts all or none of a group's options. */
typedef enum {
    TARGET_OPTIONS = 1 << 0,
    INPUT_OPTIONS = 1 << 1,
    LOSS_OPTIONS = 1 << 2,
    RULE_OPTIONS = 1 << 3,
    FIT_OPTIONS = 1 << 4,
    PREDICT_OPTIONS = 1 << 5,
    READING_OPTIONS = 1 << 6, /* these imply the operands DATA... */
    OUTPUT_OPTIONS = 1 << 7,
    PRINT_OPTIONS = 1 << 8,
    EFFECTS_OPTIONS = 1 << 9,
    ESCAPE_OPTIONS = 1 << 10,
    COMMON_OPTIONS = 1 << 11
} option_group;

typedef struct {
    const char *name, *operands, *summary, *description, *examples;
    unsigned options;
    bool has_model_operand, accepts_summaries;
    purelin_status (*run)(const cli_settings *settings, purelin_error *error);
} command;

extern const command fit_command, predict_command, score_command, show_command, compare_command,
    summarize_command;
extern const char program_name[]; /* each program defines it */

/* Prepares the process, as run_program does first. */
void start_program(void);

/* Runs a program with these commands (a null-terminated list). Returns the exit status: 0, 1 for
 * bad data or a failure, 2 for bad usage. */
int run_program(const command *const *commands, int argc, char **argv);
