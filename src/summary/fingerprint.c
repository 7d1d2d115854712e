/* A shard's fingerprint hashes its row count and its moments, rounded to 24 bits and keyed by
 * column name, so it is independent of column order and thread count. Where different rows are
 * likely to have equal moments, it hashes the shard's name too. */
#include "summary/scattered/layout.h"
#include "summary/summary.h"

#include <inttypes.h>

constexpr size_t MIN_DISTINCTIVE_ROWS = 10; /* smaller shards can be equal by chance */

static uint64_t hash_integer(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

static uint64_t hash_string(uint64_t hash, const char *text)
{
    while (*text)
        hash = hash_integer(hash, (unsigned char)*text++);
    return hash;
}

/* Rounds at an irrational offset, because exact data often lies halfway between round numbers. */
static uint64_t hash_real(uint64_t hash, double value)
{
    double steps = floor(value * 0x1p24 + M_1_PI) + 0.0;
    uint64_t bits = 0;
    memcpy(&bits, &steps, sizeof bits);
    return hash_integer(hash, bits);
}

/* What a fingerprint hashes, for m inputs and k outputs. */
typedef struct {
    size_t m, k;
    double weight;
    double *means, *norms; /* [m + k] */
    double *correlations;  /* [k][m] */
} statistics;

static double get_correlation(const pl_moments *moments, const double *norms, size_t i, size_t j)
{
    if (norms[i] == 0 || norms[j] == 0)
        return 0;
    double sum = moments->has_gram ? pl_get_gram(moments, i, j) / norms[i] / norms[j] : 0;
    for (size_t row = 0; row < moments->row_count; row++)
        sum += pl_get_row(moments, row)[i] / norms[i] * (pl_get_row(moments, row)[j] / norms[j]);
    return sum;
}

static void describe_moments(const pl_moments *moments, statistics *result)
{
    result->weight = moments->weight.high;
    result->means = moments->mean;
    pl_compute_norms(moments, result->norms, 1);
    for (size_t c = 0; c < moments->k; c++)
        for (size_t j = 0; j < moments->m; j++)
            result->correlations[c * moments->m + j] =
                get_correlation(moments, result->norms, j, moments->m + c);
}

static void store_product(void *context, size_t i, size_t j, pl_dd product)
{
    const statistics *result = context;
    if (i == j)
        result->norms[j] = sqrt(product.high);
    else if (j >= result->m)
        result->correlations[(j - result->m) * result->m + i] = product.high;
}

static bool describe_level_sums(pl_arena *arena, const purelin_summary *summary, statistics *result)
{
    pl_layout layout;
    size_t m = result->m, k = result->k;
    if (!(result->means = pl_arena_doubles(arena, m + k, 1)) ||
        !pl_make_layout(arena, summary->sums, &summary->schema, &summary->schema, PL_ALL_LEVELS,
                        &layout))
        return false;
    for (size_t c = 0; c < k; c++)
        for (size_t j = 0; j < m; j++)
            result->correlations[c * m + j] = -layout.totals[j].high * layout.means[m + c].high;
    if (!pl_visit_products(&layout, store_product, result))
        return false;
    double *norms = result->norms;
    for (size_t c = 0; c < k; c++)
        for (size_t j = 0; j < m; j++)
            result->correlations[c * m + j] =
                norms[j] > 0 && norms[m + c] > 0
                    ? result->correlations[c * m + j] / norms[j] / norms[m + c]
                    : 0;
    for (size_t j = 0; j < m + k; j++) {
        result->means[j] = pl_get_layout_mean(&layout, j).high;
        norms[j] /= layout.scale[j];
    }
    result->weight = layout.weight.high;
    return true;
}

static void hash_names(const purelin_schema *schema, uint64_t *names)
{
    for (size_t raw = 0; raw < pl_column_count(schema); raw++) {
        const purelin_column *column = pl_column(schema, raw);
        pl_expansion expansion = pl_get_expansion(schema, raw, PL_ALL_LEVELS);
        for (size_t i = 0; i < expansion.terms * expansion.taps; i++) {
            uint64_t name = hash_integer(hash_string(1, column->name),
                                         column->categorical ? i % expansion.taps : i);
            *names++ =
                column->categorical ? hash_string(name, column->levels[i / expansion.taps]) : name;
        }
    }
}

const char *pl_format_shard_entry(pl_arena *arena, const purelin_summary *summary,
                                  const char *shard)
{
    size_t m = pl_input_count(&summary->schema, PL_ALL_LEVELS),
           k = pl_output_count(&summary->schema, PL_ALL_LEVELS);
    uint64_t *names = pl_arena_calloc(arena, m + k, sizeof *names), total = summary->counts.rows;
    statistics data = {m, k, .norms = pl_arena_zeros(arena, m + k, 1),
                       .correlations = pl_arena_doubles(arena, k, m)};
    if (arena->failed || (summary->sums && !describe_level_sums(arena, summary, &data)))
        return nullptr;
    if (!summary->sums)
        describe_moments(&summary->moments, &data);
    hash_names(&summary->schema, names);
    bool varies = false;
    for (size_t j = 0; j < m + k; j++) {
        varies |= data.norms[j] > 0;
        double sd = data.norms[j] / sqrt(data.weight);
        total += hash_real(hash_real(names[j], sd > 0 ? log2(sd) : 0),
                           data.means[j] / (sd > 0 ? sd : 1));
        for (size_t c = 0; j < m && c < k; c++)
            total += hash_real(hash_integer(names[j], names[m + c]), data.correlations[c * m + j]);
    }
    bool is_distinctive = varies && summary->counts.rows >= MIN_DISTINCTIVE_ROWS;
    return pl_arena_sprintf(arena, "%016" PRIx64 " %s",
                            is_distinctive ? total : hash_string(total, shard), shard);
}
