#include "fit/kept_summary.h"

#include "solve/methods.h"

purelin_status pl_preserve_summary(purelin_summary *summary, const purelin_options *options,
                                   purelin_summary *copy, purelin_summary **kept,
                                   purelin_error *error)
{
    if (options->keep->has_columns)
        return PL_BAD_ARGUMENT(error, "the summary in the option keep must be new");
    *kept = options->no_bias || pl_has_levels(&summary->schema) ? copy : summary;
    return *kept == copy && !pl_is_low_precision(summary->backend)
               ? pl_summary_merge(copy, summary, &(pl_execution_context){.threads = 1}, error)
               : PURELIN_OK;
}

static purelin_status convert_to_qr(purelin_summary *summary, pl_reader *reader,
                                    pl_execution_context execution, purelin_error *error)
{
    purelin_options options = {}; /* the moments are centered and unpenalized, for any fit */
    pl_problem problem;
    pl_moments factored = {};
    purelin_status status = pl_problem_init(&problem, summary, reader, &options, execution, error);
    if (!status)
        status = pl_copy_factored(&problem, PL_WEIGHT_TOLERANCE, &factored, error);
    pl_moments_free(status ? &factored : &summary->moments);
    if (!status)
        summary->moments = factored;
    pl_arena_free(&problem.arena);
    return status;
}

/* Checks a Gram matrix that was accumulated unchecked, and replaces it by QR if it fails. */
static purelin_status ensure_accuracy(purelin_summary *summary, pl_reader *reader,
                                      const purelin_report *report, purelin_error *error)
{
    bool has_levels = pl_has_levels(&summary->schema);
    if (!has_levels && !pl_is_penalized(reader->progress.options) && report->has_bias &&
        report->passes == 1 && report->digits >= 10 && strcmp(report->solver, "cholesky") == 0)
        return PURELIN_OK; /* the fit solved with this very matrix */
    pl_moments *moments = &summary->moments;
    pl_execution_context execution = {.threads = reader->threads, .progress = &reader->progress};
    bool is_accurate = false;
    purelin_status status = pl_moments_finalize(moments, &execution, error);
    if (!status && moments->has_gram)
        status = pl_check_gram(moments, moments->gram.data, &execution, &is_accurate, error);
    if (status || is_accurate)
        return status;
    if (!has_levels)
        return convert_to_qr(summary, reader, execution, error);
    purelin_summary factored; /* a refinement pass would use the model's levels */
    return pl_replace_summary(
        summary, &factored,
        pl_summarize(&factored, reader, PL_GRAM_CHECKED, PL_BACKEND_FLOAT64, error));
}

purelin_status pl_keep_summary(purelin_summary *kept, pl_reader *reader, purelin_report *report,
                               purelin_error *error)
{
    if (!kept->has_columns || pl_is_low_precision(kept->backend))
        return PURELIN_OK;
    if (kept->moments.mode == PL_GRAM && kept->moments.has_gram && reader->source->rewinds) {
        purelin_status status = ensure_accuracy(kept, reader, report, error);
        if (status)
            return status;
    }
    if (kept->moments.mode == PL_GRAM)
        kept->moments.mode = PL_GRAM_CHECKED;
    if (!pl_schema_name_columns(&kept->arena, &kept->schema))
        return PL_NO_MEMORY(error);
    report->passes = reader->progress.pass;
    *reader->progress.options->keep = *kept;
    *kept = (purelin_summary){};
    return PURELIN_OK;
}
