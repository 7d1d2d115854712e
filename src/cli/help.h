#pragma once

#include "cli/command.h"

void print_program_help(const command *const *commands);
void print_command_help(const command *selected);
void print_version(void);
