/* The public functions that answer a request of purelin_fit_cluster. */
#include "pass/cluster.h"

#include "model/score.h"
#include "solve/refine.h"
#include "solve/spectrum.h"
#include "summary/summary.h"

/* A reducer runs on a cluster once it is listed here. */
static const pl_reducer *const REDUCERS[] = {&pl_summary_reducer, &pl_residual_reducer,
                                             &pl_leave_one_out_reducer, &pl_score_reducer, nullptr};

purelin_status purelin_pass_run(purelin_bytes request, const purelin_source *source,
                                const purelin_data *data, const purelin_options *options,
                                purelin_bytes *result, purelin_error *error)
{
    purelin_source resident = {.resident = data};
    if (data)
        source = data->batch_count || data->x.rows || data->y.rows ? &resident : nullptr;
    return pl_answer_request(REDUCERS, request, source, options, nullptr, 0, result, error);
}

purelin_status purelin_pass_merge(purelin_bytes request, purelin_bytes first, purelin_bytes second,
                                  purelin_bytes *result, purelin_error *error)
{
    return pl_answer_request(REDUCERS, request, nullptr, nullptr, (purelin_bytes[]){first, second},
                             2, result, error);
}
