#include "cli/help.h"

#include <stdio.h>
#include <string.h>

#include "cli/options.h"

void print_program_help(const command *const *commands)
{
    printf("purelin trains a layer of linear neurons, y = W x + b, by least squares.\n\n"
           "Usage: %s COMMAND [OPTION...]\n\nCommands:\n",
           program_name);
    for (const command *const *entry = commands; *entry; entry++)
        printf("  %-10s %s\n", (*entry)->name, (*entry)->summary);
    puts("\nExamples:");
    for (const command *const *entry = commands; *entry; entry++)
        printf("%.*s\n", (int)strcspn((*entry)->examples, "\n"), (*entry)->examples);
    printf("\n'%s COMMAND --help' gives a command's options, and '%s --version' the "
           "build.\nThe exit status is 0, 1 for bad data or a failed fit, or 2 for bad usage.\n",
           program_name, program_name);
}

void print_command_help(const command *selected)
{
    printf("Usage: %s %s %s [OPTION...]\n\n%s\n", program_name, selected->name, selected->operands,
           selected->description);
    if (selected->options & READING_OPTIONS)
        puts("\nDATA is CSV, svmlight or similar text (it may be compressed), .npy, or - for "
             "standard "
             "input.\nSeveral files form one table. COLS lists names, indices from 1 and ranges: "
             "age,3-7.\nDefaults are in parentheses.");
    print_options(selected);
    if (selected->options & FIT_OPTIONS) {
        puts("\nSolvers:");
        for (size_t i = 0; purelin_solver_at(i); i++)
            printf("  %-10s %s\n", purelin_solver_at(i)->name, purelin_solver_at(i)->description);
    }
    printf("\nExamples:\n%s", selected->examples);
}

void print_version(void)
{
    purelin_build build = purelin_about();
    printf("purelin %s\nBLAS: %s\nkernel: %s\nthreads: %zu\n", build.version, build.blas,
           build.kernel, build.threads);
}
