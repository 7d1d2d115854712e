/* Values that several commands derive from a fit's options, schema or report. */
#pragma once

#include "purelin.h"

/* The same problem, for the default solver. */
static inline purelin_options get_direct_options(const purelin_options *options)
{
    purelin_options direct = *options;
    direct.solver = nullptr;
    direct.rate = direct.goal = direct.forget = 0;
    direct.epochs = 0;
    return direct;
}

static inline double get_mean_mse(const purelin_report *report)
{
    double sum = 0;
    for (size_t i = 0; i < report->output_count; i++)
        sum += report->mse[i];
    return sum / (double)report->output_count;
}

static inline bool is_identified(const purelin_report *report, size_t input)
{
    return !report->identified || report->identified[input] != 0;
}

static inline size_t get_max_delay(const purelin_schema *schema)
{
    return schema->delay_count ? schema->delays[schema->delay_count - 1] : 0;
}
