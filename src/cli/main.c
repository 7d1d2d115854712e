#include "cli/command.h"

const char program_name[] = "purelin";

int main(int argc, char **argv)
{
    static const command *const commands[] = {
        &fit_command,     &predict_command,   &score_command, &show_command,
        &compare_command, &summarize_command, nullptr,
    };
    return run_program(commands, argc, argv);
}
