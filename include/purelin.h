/* purelin: trains a layer of linear neurons, y = W x + b, by least squares.
 *
 * Given n rows of m inputs and k targets, with row weights s and ridge penalty alpha, it minimises
 *
 *     sum_i s_i |y_i - W x_i - b|^2 + alpha |W|^2
 *
 * A function that can fail returns a status and takes a nullable error last. On failure its
 * out-pointer is NULL and its objects are unchanged. Destructors accept NULL. The library never
 * prints, exits or changes the locale, and never writes to or keeps the caller's arrays. Any number
 * of threads may share an object that they pass as const. Text is UTF-8. */
#ifndef PURELIN_H
#define PURELIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Errors ---- */

typedef enum {
    PURELIN_OK,
    PURELIN_BAD_ARGUMENT, /* an option or a pointer that is invalid for any data */
    PURELIN_BAD_DATA,     /* NaN, mismatched shapes, no rows, a damaged file */
    PURELIN_UNSOLVED,     /* the requested solver cannot solve this system */
    PURELIN_TOO_LARGE,    /* a documented limit is exceeded */
    PURELIN_NO_MEMORY,
    PURELIN_IO,
    PURELIN_CANCELLED,
    PURELIN_UNAVAILABLE /* not in this build, or not on this machine */
} purelin_status;

typedef struct {
    char message[2048];
} purelin_error;

/* ---- Data in memory ---- */

typedef struct {
    const char *text; /* not NUL-terminated */
    size_t length;
} purelin_string_view;

/* Integers beyond 2^53 are rounded to doubles. That is an error where it would cost a column its
 * tenth digit, relative to its standard deviation. */
typedef enum {
    PURELIN_F64,
    PURELIN_F32,
    PURELIN_F16,
    PURELIN_I64,
    PURELIN_I32,
    PURELIN_I16,
    PURELIN_I8,
    PURELIN_U64,
    PURELIN_U32,
    PURELIN_U16,
    PURELIN_U8,
    PURELIN_BOOL /* one byte, 0 or 1 */
} purelin_type;

/* A view of an array in any layout. Strides are in bytes, and may be zero or negative. */
typedef struct {
    const void *data;
    purelin_type type;
    size_t rows, columns;
    ptrdiff_t row_stride, column_stride;
} purelin_matrix;

purelin_matrix purelin_row_major(const double *data, size_t rows, size_t columns);
purelin_matrix purelin_column_major(const double *data, size_t rows, size_t columns);

/* How a fit uses a column of a batch. A model, or a summary that has columns, keeps its column
 * types. A summary's categorical column without levels is inferred again if AS_INFERRED. */
typedef enum {
    PURELIN_AS_STORED,   /* numbers as numbers, and a dictionary as levels */
    PURELIN_AS_INFERRED, /* a dictionary of strings as numbers or levels, by the rules for files */
    PURELIN_AS_LEVELS,   /* each distinct number is a level too */
    PURELIN_AS_NUMBERS   /* a dictionary's entries are parsed as numbers */
} purelin_usage;

typedef struct {
    const char *name;
    purelin_type precision; /* the type that the values were rounded to, if stored in a wider one */
    bool categorical;       /* the values are indices into levels */
    const char *const *levels;
    size_t level_count;
    /* Optional: an input's levels that sort before all others, in this order. The first of them
     * that occurs is the baseline. */
    const char *const *level_order;
    size_t level_order_count;
    purelin_usage usage;
    bool has_rounded_integers; /* the doubles hold integers beyond 2^53 that a reader rounded */
    /* A categorical input whose levels get effects, and not weights: any number of them, never
     * penalized or delayed. In a batch it implies AS_LEVELS. */
    bool absorbed;
} purelin_column;

/* How raw columns become the layer's inputs and outputs. A categorical input becomes one dummy for
 * each level in sorted order, less any baseline; see first_baseline_input. A categorical target,
 * which must be the only target, makes a classifier: one +-1 neuron a class, or one in all for two
 * classes. */
typedef struct {
    const purelin_column *inputs, *targets; /* NULL: numbers, named c1, c2, ... and y or y1, ... */
    size_t input_count, target_count;
    size_t degree;        /* add powers 2..degree of each numeric input */
    const size_t *delays; /* taps of a delay line on every input, increasing; none means {0} */
    size_t delay_count;
    const char *const *missing_codes; /* numbers or strings that mark a missing cell */
    size_t missing_code_count;
    bool target_axis; /* kept for array libraries: a single target is [n, 1], not [n] */
    /* Set by a fit, and read only in a model's schema: a categorical input at this index or later
     * has no dummy for its first level. Earlier ones have a dummy for every level, as all do under
     * a penalty, and the first does without a bias. */
    uint32_t first_baseline_input;
    /* Set by a fit whose caller numbered the levels differently from the model. Matrices of level
     * indices then need a schema, to specify which numbering they use. */
    bool levels_renumbered;
} purelin_schema;

typedef enum { PURELIN_INPUT, PURELIN_TARGET, PURELIN_ROW_WEIGHT } purelin_role;

/* Compressed sparse rows. Entries with the same row and column are summed. */
typedef struct {
    purelin_matrix row_offsets;    /* rows + 1 by 1 */
    purelin_matrix column_indices; /* one for each nonzero */
    size_t column_count;
} purelin_csr;

/* Adjacent columns of one type and role: dense numbers, dictionary indices, or CSR. */
typedef struct {
    purelin_role role;
    purelin_matrix values; /* a row for each row; with `csr`, the nonzeros in one column */
    /* One for each column, or NULL for unnamed numbers. A column whose name is NULL is matched by
     * position. A categorical column's values index its dictionary, `levels`; a negative index is a
     * missing cell. */
    const purelin_column *columns;
    const purelin_csr *csr;
    /* Optional, as in Arrow: row i is missing unless bit validity_offset + i is set. */
    const uint8_t *validity;
    size_t validity_offset;
} purelin_column_group;

/* Rows offset to offset + rows of some column groups. An Arrow record batch maps onto it without a
 * copy of its buffers. The batches of one table have the same columns, and any dictionaries. */
typedef struct {
    const purelin_column_group *groups;
    size_t group_count;
    size_t offset, rows;
    size_t first_row; /* in a source's chunk: its first row's index in the table, for messages */
} purelin_batch;

typedef struct {
    purelin_matrix x, y;          /* n rows of raw inputs, and of raw targets */
    purelin_matrix row_weights;   /* n by 1; a NULL view gives every row weight 1 */
    const purelin_schema *schema; /* NULL: plain numbers */
    bool has_missing; /* NaN, a null or a missing code drops its row instead of failing */
    /* In place of x, y and row_weights. The columns then come from the groups, and the schema gives
     * only its other fields. A model, or a summary that has columns, ignores the schema and finds
     * its columns by name. */
    const purelin_batch *batches;
    size_t batch_count;
} purelin_data;

/* The schema that a fit on this data starts from. */
purelin_status purelin_schema_infer(const purelin_data *data, purelin_schema **schema,
                                    purelin_error *error);
void purelin_schema_free(purelin_schema *schema);

/* Finds each of a schema's inputs or targets among `count` columns, as batches are matched: by
 * exact name, then ignoring case and outer spaces, and by position where either side has no names.
 * `names` may be NULL. */
purelin_status purelin_match_columns(const purelin_schema *schema, purelin_role role,
                                     const char *const *names, size_t count, size_t *indices,
                                     purelin_error *error);

/* ---- Row sources ---- */

typedef struct {
    /* Valid until this worker's next claim. It may have no rows. Its schema, if not NULL, is the
     * source's with the levels that this worker has read; during a pass those lists may only grow.
     * It has at most one batch. */
    purelin_data data;
    bool starts_series; /* delays do not reach back past this chunk's first row */
} purelin_chunk;

/* Chunk i of a pass goes to worker i % workers, so that results are bitwise reproducible. */
typedef struct {
    void *context;
    const purelin_schema *schema;
    size_t rows;  /* an estimate of the row count, or 0 if unknown */
    bool rewinds; /* whether `begin` may be called more than once */
    /* Starts a pass from the first row. Optional where the source does not rewind. */
    purelin_status (*begin)(void *context, size_t workers, purelin_error *error);
    /* Reserves the next chunk for a worker, or sets *found false. Calls never overlap. */
    purelin_status (*claim)(void *context, size_t worker, bool *found, purelin_error *error);
    /* Fills a zeroed chunk with the rows that the worker claimed. Workers call it concurrently. */
    purelin_status (*read)(void *context, size_t worker, purelin_chunk *chunk,
                           purelin_error *error);
    /* Optional: names a row of the worker's chunk for an error message, as in "a.csv, line 7". */
    void (*locate)(void *context, size_t worker, size_t row, char *text, size_t size);
    /* Random access: all the rows, if they are in memory. The other fields are then ignored. */
    const purelin_data *resident;
    /* The cost of a pass, in floating-point operations per cell. 0 means 500, as for parsing text.
     */
    double read_cost;
    /* If the chunks' inputs are CSR, an estimate of the nonzeros in a row; otherwise 0. */
    double row_nonzeros;
} purelin_source;

/* ---- Options ---- */

typedef struct purelin_summary purelin_summary;

typedef enum { PURELIN_RIDGE_GIVEN, PURELIN_RIDGE_GCV, PURELIN_RIDGE_LOO } purelin_ridge_choice;

/* All zeros, or a NULL pointer, means the defaults. */
typedef struct {
    const char *solver; /* a name from purelin_solver_at; NULL is "auto" */
    bool no_bias;
    bool refine; /* read the rows again for the last digits, even if ten are already correct */
    bool stats;  /* standard errors and tests; not with ridge */

    double ridge;
    purelin_ridge_choice ridge_choice;
    /* With GIVEN, one penalty for each output, in place of `ridge`. Otherwise the grid to choose
     * from, in place of one that follows the data's scale. */
    const double *ridges;
    size_t ridge_count;
    bool ridge_shared; /* choose one penalty for all outputs */

    /* The iterative rules: lms, batch-lms, nlms and rls. */
    double rate;   /* 0: a stable one, on inputs scaled internally. For RLS, the initial variance */
    size_t epochs; /* at most; 0: until the MSE has converged */
    double goal;   /* stop at this MSE */
    double forget; /* RLS's forgetting factor; 0 means 1 */

    const char *device; /* where summaries are formed: "cpu", which NULL means, or "cuda" */
    size_t threads;     /* 0: see purelin_set_default_threads */
    /* Called periodically on the calling thread, with the pass over the data (from 1) and the rows
     * that it has read. Returning false cancels the call. */
    bool (*progress)(void *context, size_t pass, size_t rows);
    void *progress_context;

    /* An empty summary, in which a fit stores a summary of its rows, as accurate as
     * purelin_summary_add would make it. It stays empty if the fit sums in mixed precision. */
    purelin_summary *keep;

    /* Called by predicting and scoring with each level of a raw input that the model lacks. Calls
     * never overlap, but come from any thread, and may repeat a level. */
    void (*unseen_level)(void *context, size_t input, const char *level);
    void *unseen_level_context;

    bool skips_accuracy; /* a classifier's fit does not read the rows again for its accuracy */

    uint64_t reserved[12]; /* for later options; leave zero */
} purelin_options;

typedef struct {
    const char *name, *description;
    bool iterative;
} purelin_solver;

/* The solvers, "auto" first; NULL past the last. */
const purelin_solver *purelin_solver_at(size_t index);

/* ---- Training ---- */

typedef struct purelin_model purelin_model;

purelin_status purelin_fit(const purelin_data *data, const purelin_options *options,
                           purelin_model **model, purelin_error *error);
purelin_status purelin_fit_source(const purelin_source *source, const purelin_options *options,
                                  purelin_model **model, purelin_error *error);
void purelin_model_free(purelin_model *model);

/* ---- Summaries: sufficient statistics, whose size does not grow with the row count ---- */

/* An empty summary. It takes its columns from the first data or summary that it is given. */
purelin_status purelin_summary_new(purelin_summary **summary, purelin_error *error);
purelin_status purelin_summary_add(purelin_summary *summary, const purelin_data *data,
                                   const purelin_options *options, purelin_error *error);
purelin_status purelin_summary_add_source(purelin_summary *summary, const purelin_source *source,
                                          const purelin_options *options, purelin_error *error);
/* Columns and levels are matched by name. */
purelin_status purelin_summary_merge(purelin_summary *summary, const purelin_summary *other,
                                     purelin_error *error);
purelin_status purelin_summary_solve(const purelin_summary *summary, const purelin_options *options,
                                     purelin_model **model, purelin_error *error);
/* A new summary with only these inputs, in this order. */
purelin_status purelin_summary_select(const purelin_summary *summary, const char *const *inputs,
                                      size_t count, purelin_summary **selected,
                                      purelin_error *error);
/* Likewise with only these targets. */
purelin_status purelin_summary_select_targets(const purelin_summary *summary,
                                              const char *const *targets, size_t count,
                                              purelin_summary **selected, purelin_error *error);
/* Records what the summary holds now as one shard, under a name for messages. Merging two summaries
 * that hold the same shard is then an error: under any names, unless it has fewer than 10 rows or
 * only equal ones. */
purelin_status purelin_summary_seal(purelin_summary *summary, const char *name,
                                    purelin_error *error);
/* The rows that a raw column's missing cells dropped: inputs, then targets, then the row weight. */
size_t purelin_summary_missing(const purelin_summary *summary, size_t column);
size_t purelin_summary_rows(const purelin_summary *summary);
size_t purelin_summary_dropped_rows(const purelin_summary *summary);
const purelin_schema *purelin_summary_schema(const purelin_summary *summary); /* NULL if new */
void purelin_summary_free(purelin_summary *summary);

/* ---- Clusters: the caller transports bytes, and the library does the numerics ---- */

typedef struct {
    const void *data;
    size_t size;
} purelin_bytes;

typedef struct {
    void *context;
    bool rewinds; /* whether every part of the rows can be read again */
    /* Passes the request to purelin_pass_run on every part, and reduces their results into one by
     * purelin_pass_merge. That result must stay valid until the next call. */
    purelin_status (*run)(void *context, purelin_bytes request, purelin_bytes *result,
                          purelin_error *error);
} purelin_cluster;

purelin_status purelin_fit_cluster(const purelin_cluster *cluster, const purelin_options *options,
                                   purelin_model **model, purelin_error *error);
/* A part is either a source or data, with the same columns as every other part; with
 * both NULL it has no rows. All parts run the same release. purelin_free frees a result's data. */
purelin_status purelin_pass_run(purelin_bytes request, const purelin_source *source,
                                const purelin_data *data, const purelin_options *options,
                                purelin_bytes *result, purelin_error *error);
purelin_status purelin_pass_merge(purelin_bytes request, purelin_bytes first, purelin_bytes second,
                                  purelin_bytes *result, purelin_error *error);

/* ---- Model reports ---- */

/* The rank of a model whose solver did not determine it. As a field it is NaN. */
#define PURELIN_UNKNOWN_RANK ((size_t)INT32_MAX)

/* Arrays are row-major. An undefined number is NaN, and an array that does not apply is NULL. */
typedef struct {
    size_t input_count, output_count; /* m and k, after the schema's expansion */
    const char *const *inputs, *const *outputs;
    const double *weights; /* [k][m] */
    const double *bias;    /* [k] */
    bool has_bias;         /* without one, R^2 is uncentred */

    size_t rows, dropped_rows;   /* rows of weight 0 count as neither */
    const double *missing_cells; /* rows dropped by each raw input, each target, the row weight */
    size_t rank;                 /* of the inputs, after centring */
    const char *solver;          /* the method that ran */
    size_t passes;               /* the number of passes over the rows */
    double condition;            /* an estimate for the centred, scaled inputs */
    double digits;               /* an estimate of the weights' correct digits */
    const double *ridge;         /* [k] */
    const double *mse, *r2;      /* [k], on the training rows */
    const double *input_sd;   /* [m]: root mean square about the mean, or about 0 without a bias */
    const double *target_sd;  /* [k], likewise */
    const char *const *notes; /* warnings for the user, such as which inputs are dependent */
    size_t note_count;

    size_t ridge_count;         /* g, where the penalty was chosen */
    const double *ridge_grid;   /* [g] */
    const double *ridge_scores; /* [k][g], the estimated MSE on new rows */

    const double *std_errors, *t_values, *p_values;                    /* [k][m] */
    const double *intervals;                                           /* [k][m][2], 95% */
    const double *bias_std_error, *bias_t_value, *bias_p_value;        /* [k] */
    const double *bias_interval;                                       /* [k][2] */
    const double *residual_sd, *f_statistic, *f_p_value, *adjusted_r2; /* [k] */
    const double *degrees_of_freedom;                                  /* one number */

    size_t epochs;              /* e, for an iterative rule */
    const double *rate;         /* one number */
    const double *mse_by_epoch; /* [e], the mean over the outputs */
    const char *stopped;        /* why: "goal", "epochs" or "converged" */

    size_t class_count; /* c, or 0 if this is no classifier */
    const char *const *classes;
    const double *accuracy; /* one number, where the training rows could be read again */
    /* [c actual][c predicted], likewise, and up to PURELIN_MAX_CONFUSION_CLASSES */
    const double *confusion;

    size_t iterations; /* of the solver cg, the most for any output; otherwise 0 */

    size_t absorbed_count; /* a, the absorbed inputs; the rest of this group needs one */
    const char *const *absorbed;
    size_t effect_count; /* l, their levels, in the order of the model's schema */
    /* [k][l]. Each factor's have a weighted mean of 0; without a bias, all but the first's. */
    const double *effects;
    const double *within_r2;  /* [k]: R^2 of what the effects alone leave unexplained */
    const double *identified; /* [m]: 0 for an input that the effects determine, and else 1 */
} purelin_report;

const purelin_report *purelin_model_report(const purelin_model *model);
const purelin_schema *purelin_model_schema(const purelin_model *model);

/* The report again, as a list of named values, for bindings and JSON. */
typedef struct {
    const char *name;
    size_t dimensions, shape[3]; /* no dimensions: a single value */
    const double *numbers;       /* either this, */
    const char *const *texts;    /* or this */
    bool whole;                  /* the numbers are counts */
    double single;               /* where `numbers` points for a single count */
} purelin_field;

/* Gives the fields that apply to this model; false past the last. */
bool purelin_model_field(const purelin_model *model, size_t index, purelin_field *field);

/* ---- Using a model ---- */

/* Raw columns and levels are matched by name where the data has a schema or batches. Otherwise the
 * columns are in the model's order, and the level indices are the model's. A row with a missing
 * input, an unseen level or an incomplete delay line predicts NaN. `outputs` is [n][k]. */
purelin_status purelin_predict(const purelin_model *model, const purelin_data *data,
                               const purelin_options *options, double *outputs,
                               purelin_error *error);

/* The receiver of a source's predictions. `take` runs concurrently, with a worker's entire chunk as
 * [rows][k]; `commit`, which is optional, follows it, one call at a time in the chunks' order. */
typedef struct {
    void *context;
    purelin_status (*take)(void *context, size_t worker, const double *outputs, size_t rows,
                           purelin_error *error);
    purelin_status (*commit)(void *context, size_t worker, purelin_error *error);
} purelin_sink;

purelin_status purelin_predict_source(const purelin_model *model, const purelin_source *source,
                                      const purelin_options *options, const purelin_sink *sink,
                                      purelin_error *error);

/* The index of the class that one row of a classifier's outputs chooses; -1 for NaN. */
ptrdiff_t purelin_class_of(const purelin_model *model, const double *outputs);

typedef struct {
    size_t rows, dropped_rows; /* dropped: a missing cell or an input's unseen level */
    const double *mse, *r2;    /* [k] */
    double accuracy;           /* classifiers only; an unseen class counts as an error */
    const double *confusion;   /* [c actual][c predicted], or NULL */
} purelin_scores;

purelin_status purelin_score(const purelin_model *model, const purelin_data *data,
                             const purelin_options *options, purelin_scores **scores,
                             purelin_error *error);
purelin_status purelin_score_source(const purelin_model *model, const purelin_source *source,
                                    const purelin_options *options, purelin_scores **scores,
                                    purelin_error *error);

/* ---- Learning online ---- */

typedef struct purelin_filter purelin_filter;

/* Applies the rule in options->solver (lms, nlms or rls) to samples in order. It starts from a
 * model's schema and weights, or with `start` NULL from this schema and zeros. */
purelin_status purelin_filter_new(const purelin_schema *schema, const purelin_model *start,
                                  const purelin_options *options, purelin_filter **filter,
                                  purelin_error *error);
/* Writes each row's outputs, [n][k], as they were before that row's update. The delay line persists
 * between calls. */
purelin_status purelin_filter_process(purelin_filter *filter, const purelin_data *data,
                                      double *outputs, purelin_error *error);
purelin_status purelin_filter_model(const purelin_filter *filter, purelin_model **model,
                                    purelin_error *error);
void purelin_filter_free(purelin_filter *filter);

/* ---- Files: safetensors ---- */

/* A save replaces its file atomically, by renaming a temporary file. Where that would break a hard
 * link or lose the file's owner or attributes, it copies the finished temporary file over the
 * existing one instead. Devices and FIFOs are written directly. */
purelin_status purelin_model_save(const purelin_model *model, const char *path,
                                  purelin_error *error);
purelin_status purelin_model_load(const char *path, purelin_model **model, purelin_error *error);
purelin_status purelin_summary_save(const purelin_summary *summary, const char *path,
                                    purelin_error *error);
purelin_status purelin_summary_load(const char *path, purelin_summary **summary,
                                    purelin_error *error);

/* The same bytes, in memory. */
purelin_status purelin_model_encode(const purelin_model *model, void **bytes, size_t *size,
                                    purelin_error *error);
purelin_status purelin_model_decode(const void *bytes, size_t size, purelin_model **model,
                                    purelin_error *error);
purelin_status purelin_summary_encode(const purelin_summary *summary, void **bytes, size_t *size,
                                      purelin_error *error);
purelin_status purelin_summary_decode(const void *bytes, size_t size, purelin_summary **summary,
                                      purelin_error *error);

/* Frees scores and encoded bytes. */
void purelin_free(const void *memory);

/* ---- This build ---- */

#define PURELIN_MAX_INPUTS 2000000                     /* after expansion; outputs likewise */
#define PURELIN_MAX_SUMMARY_INPUTS 32768               /* where rows outnumber inputs */
#define PURELIN_MAX_LEVELS 1000000000                  /* in one absorbed column */
#define PURELIN_MAX_INFERRED_LEVELS PURELIN_MAX_INPUTS /* in any other column */
#define PURELIN_MAX_CONFUSION_CLASSES 100              /* in a report */
#define PURELIN_MAX_SCORED_CONFUSION_CLASSES 4096      /* in scores */
#define PURELIN_MAX_LEVEL_BYTES 1024
#define PURELIN_MAX_DEGREE 32
#define PURELIN_MAX_DELAY 1000000

typedef struct {
    const char *version;
    const char *blas;   /* OpenBLAS's version and the core that it chose */
    const char *kernel; /* purelin's instruction set; the variable PURELIN_KERNEL lowers it */
    size_t threads;     /* the default thread count */
} purelin_build;

purelin_build purelin_about(void);

/* Sets the thread count of every later call whose options give none, and returns the previous
 * setting. 0, the initial one, means OMP_NUM_THREADS if that is set, and else the cores available.
 */
size_t purelin_set_default_threads(size_t count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
