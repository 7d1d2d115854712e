/* Dispatches the command line to a command, and maps its status to the exit status. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/summaries.h"

constexpr int EXIT_USAGE = 2;

static const command *find_command(const command *const *commands, const char *name)
{
    while (*commands && strcmp((*commands)->name, name) != 0)
        commands++;
    return *commands;
}

static purelin_status run_command(const command *selected, int argc, char **argv,
                                  purelin_error *error)
{
    cli_settings settings = {};
    purelin_status status = parse_options(selected, argc, argv, &settings, error);
    if (status)
        return status;
    if (settings.help) {
        print_command_help(selected);
        return PURELIN_OK;
    }
    const char *summary = selected->accepts_summaries ? nullptr : find_summary_path(&settings.data);
    if (summary)
        return PL_BAD_DATA(error,
                           "%s is a summary, and '%s' needs rows; only 'fit' and 'summarize' take "
                           "summaries",
                           summary, selected->name);
    status = output_check(&settings, error);
    if (!status && settings.model_path)
        status = purelin_model_load(settings.model_path, &settings.model, error);
    if (!status)
        status = selected->run(&settings, error);
    purelin_model_free(settings.model);
    return status;
}

static purelin_status dispatch_command(const command *const *commands, int argc, char **argv,
                                       purelin_error *error)
{
    if (argc < 2)
        return PL_BAD_ARGUMENT(error, "no command given; '%s --help' lists them", program_name);
    const char *argument = argv[1];
    const command *selected = find_command(commands, argument);
    if (selected)
        return run_command(selected, argc - 1, argv + 1, error);

    if (!strcmp(argument, "--help") || !strcmp(argument, "-h") || !strcmp(argument, "help")) {
        selected = argc > 2 ? find_command(commands, argv[2]) : nullptr;
        if (selected)
            print_command_help(selected);
        else
            print_program_help(commands);
    } else if (!strcmp(argument, "--version")) {
        print_version();
    } else {
        return PL_BAD_ARGUMENT(error, "'%s' is not a command; '%s --help' lists them", argument,
                               program_name);
    }
    return PURELIN_OK;
}

/* As it loads, OpenBLAS starts a thread for each further core in the affinity mask. Each spins for
 * 0.1 s, and for ever if it cannot map 128 MB; failing to start one raises SIGINT. So the mask has
 * one core while the libraries load, and the threads start only if a large factorisation needs
 * them.
 */
static cpu_set_t original_affinity;

static void restrict_affinity(int, char **, char **)
{
    int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof original_affinity, &original_affinity) != 0)
        return;
    cpu_set_t one_core = {};
    CPU_SET(core, &one_core);
    sched_setaffinity(0, sizeof one_core, &one_core);
}

[[gnu::used, gnu::section(".preinit_array")]]
static typeof(restrict_affinity) *const before_libraries = restrict_affinity;

void start_program(void)
{
    if (CPU_COUNT(&original_affinity))
        sched_setaffinity(0, sizeof original_affinity, &original_affinity);
    /* A closed pipe or a size limit is then an ordinary failed write. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int run_program(const command *const *commands, int argc, char **argv)
{
    start_program();
    purelin_error error = {};
    purelin_status status = dispatch_command(commands, argc, argv, &error);
    if (!status)
        status = output_commit_all(&error);
    if (!status)
        return 0;
    print_message("error", error.message);
    return status == PURELIN_BAD_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}
