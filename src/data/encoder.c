#include "data/encoder.h"

#include "data/raw_rows.h"

/* A view's sums round little at this length, and merging them costs nothing. */
constexpr size_t MAX_VIEW_ROWS = 32768;
/* Converted columns stay in the cache, unless that makes them too short to stream from memory. */
constexpr size_t CONVERTED_CELLS = 1 << 16;
constexpr size_t MIN_CONVERTED_ROWS = 2048;
constexpr size_t MAX_CONVERTED_CELLS = 1 << 22;
/* An expanded block stays in the cache, but has enough rows to amortize a Gram update's O(m^2). */
constexpr size_t EXPANDED_CELLS = 1 << 15;
constexpr size_t MIN_EXPANDED_ROWS = 256;
constexpr size_t MAX_WIDE_ROWS = 1024;

purelin_status pl_encoder_init(pl_encoder *encoder, const pl_block_consumer *consumer,
                               const purelin_source *source, pl_progress *progress,
                               purelin_error *error)
{
    pl_decoder *decoder = &encoder->decoder;
    purelin_schema inputs = decoder->schema = *consumer->schema;
    inputs.target_count = 0;
    decoder->inserts_levels = consumer->coding == PL_ALL_LEVELS && !consumer->is_plain;
    decoder->reads_targets = !consumer->skips_targets;
    decoder->numeric_inputs = consumer->is_plain || !pl_has_levels(&inputs);
    decoder->source = source;
    decoder->options = progress->options;
    encoder->consumer = consumer;
    encoder->progress = progress;
    encoder->plain_inputs = decoder->numeric_inputs && inputs.degree == 1 && !pl_max_delay(&inputs);
    encoder->history = pl_allocate_delay_buffer(&decoder->arena, &inputs);
    return pl_decoder_init(decoder, error);
}

void pl_encoder_free(pl_encoder *encoder)
{
    pl_decoder_free(&encoder->decoder);
    if (encoder->sparse.scratch.data)
        pl_sparse_decoder_free(&encoder->sparse);
    pl_buffer_free(&encoder->row_indices);
    pl_buffer_free(&encoder->columns);
    pl_buffer_free(&encoder->dummies);
}

purelin_type pl_get_precision(const pl_block *block, size_t input)
{
    pl_stored_column stored = pl_get_stored_column(block->origin, input);
    const purelin_column *column = pl_describe_stored_column(stored);
    purelin_type type = column->categorical ? PURELIN_F64 : stored.group->values.type,
                 declared = column->precision;
    const double *errors = block->origin->counts.rounding_errors;
    return type == PURELIN_F16 || declared == PURELIN_F16   ? PURELIN_F16
           : type == PURELIN_F32 || declared == PURELIN_F32 ? PURELIN_F32
           : errors && errors[input] > 0                    ? PURELIN_F64
           : pl_is_float(type)                              ? declared
                                                            : type;
}

bool pl_has_double_inputs(const pl_block *block)
{
    const purelin_column_group *group = block->origin->roles[PURELIN_INPUT].group;
    if (!group || group->values.type != PURELIN_F64)
        return false;
    unsigned precisions = PURELIN_F64;
    for (size_t j = 0; group->columns && j < pl_group_width(group); j++)
        precisions |= group->columns[j].precision;
    return precisions == PURELIN_F64;
}

/* ---- Raw rows ---- */

/* With `as_columns`, each input is preceded by space for its history. */
static purelin_status decode(pl_encoder *encoder, pl_raw_rows *raw, bool as_columns,
                             purelin_error *error)
{
    pl_decoder *decoder = &encoder->decoder;
    purelin_status status = PURELIN_OK;
    for (int role = 0; !status && role < PL_ROLE_COUNT; role++) {
        purelin_matrix *view = &raw->roles[role];
        if (!decoder->roles[role].present || (role == PURELIN_INPUT && raw->sparse.rows))
            *view = (purelin_matrix){.rows = raw->count};
        else if (as_columns || role == PURELIN_ROW_WEIGHT)
            status =
                pl_decode_columns(decoder, role, raw->first, raw->count,
                                  role == PURELIN_INPUT ? encoder->history.length : 0, view, error);
        else
            status = pl_decode_view(decoder, role, raw->first, raw->count, view, error);
    }
    const double *weights = raw->roles[PURELIN_ROW_WEIGHT].data;
    for (size_t i = 0; !status && weights && i < raw->count; i++)
        if (weights[i] < 0)
            return pl_locate_error(decoder, raw->first + i, pl_column_count(&decoder->schema),
                                   PL_BAD_DATA(error, "the value is negative"), error);
    return status;
}

static purelin_status emit_block(pl_encoder *encoder, pl_block *block, purelin_error *error)
{
    const pl_block_consumer *consumer = encoder->consumer;
    pl_decoder *decoder = &encoder->decoder;
    block->schema = &decoder->schema;
    block->origin = decoder;
    block->first_row += decoder->batch.first_row;
    if (decoder->reads_targets && pl_is_classifier(block->schema)) {
        double *classes = (double *)block->y.data; /* decoded, and so a copy */
        for (size_t i = 0; block->weights && i < block->y.rows; i++)
            classes[i] = block->weights[i] == 0 && !isnan(classes[i]) ? -1 : classes[i];
        block->classes = classes;
        block->y.columns = 0;
    }
    size_t rows = consumer->keeps_all_rows ? block->x.rows : pl_measure_weights(block);
    if (!isfinite(block->weight.high))
        return PL_NOT_FINITE(error);
    decoder->counts.rows += rows;
    if (!consumer->accepts_codes && (block->codes.columns || block->classes) &&
        !pl_densify_block(block, consumer->coding, &encoder->dummies))
        return PL_NO_MEMORY(error);
    return rows ? consumer->consume(consumer->context, decoder->worker, block, error) : PURELIN_OK;
}

static purelin_status emit_views(pl_encoder *encoder, const pl_raw_rows *raw, purelin_error *error)
{
    pl_block block = {.x = raw->roles[PURELIN_INPUT],
                      .sparse = raw->sparse,
                      .y = raw->roles[PURELIN_TARGET],
                      .weights = raw->roles[PURELIN_ROW_WEIGHT].data,
                      .first_row = raw->first};
    purelin_status status = emit_block(encoder, &block, error),
                   located = status == PURELIN_BAD_DATA
                                 ? pl_check_cells(&encoder->decoder, raw, error)
                                 : PURELIN_OK;
    return located ? located : status;
}

/* ---- Expansion ---- */

static void gather_rows(double *out, const double *column, const size_t *rows, size_t count)
{
    if (rows[count - 1] - rows[0] == count - 1)
        memcpy(out, column + rows[0], count * sizeof *out);
    else
        for (size_t i = 0; i < count; i++)
            out[i] = column[rows[i]];
}

/* Forms the powers of x in double-double, in `degree` columns `step` apart. The low halves are
 * `low_step` apart, which is 0 where they are not kept. False if a power overflows. */
static bool form_powers(double *x, size_t step, double *low, size_t low_step, size_t degree,
                        size_t count)
{
    for (size_t term = 1; term < degree; term++)
        for (size_t i = 0; i < count; i++) {
            pl_dd lower = {x[(term - 1) * step + i], term > 1 ? low[(term - 1) * low_step + i] : 0};
            pl_dd power = pl_dd_multiply(lower, pl_dd_of(x[i]));
            x[term * step + i] = power.high;
            low[term * low_step + i] = power.low;
        }
    for (size_t i = 0; degree > 1 && i < count; i++)
        if (!isfinite(x[(degree - 1) * step + i]) && !isnan(x[i]))
            return false;
    return true;
}

static purelin_status emit_expanded(pl_encoder *encoder, const pl_raw_rows *raw, const size_t *rows,
                                    size_t count, purelin_error *error)
{
    const purelin_schema *schema = &encoder->decoder.schema;
    size_t taps = schema->delay_count, degree = schema->degree, factor_count = 0;
    for (size_t j = 0; !encoder->decoder.numeric_inputs && j < schema->input_count; j++)
        factor_count += schema->inputs[j].categorical;
    size_t code_count = factor_count ? pl_count_input_factors(schema) : 0;
    size_t m = (schema->input_count - factor_count) * degree * taps,
           k = raw->roles[PURELIN_TARGET].columns, stride = pl_block_stride(count),
           low_count = encoder->consumer->needs_low_halves && degree > 1 ? m : 0;
    double *x = pl_buffer_reserve(&encoder->columns, m + code_count + k + 2 + low_count, stride, 0);
    if (!x)
        return PL_NO_MEMORY(error);
    double *codes = x + m * stride, *y = codes + code_count * stride, *weights = y + k * stride,
           *scratch = weights + stride, *low = scratch + stride;
    pl_block block = {.x = pl_column_major(x, count, m, stride),
                      .x_low = pl_column_major(low_count ? low : nullptr, count, low_count, stride),
                      .codes = pl_column_major(codes, count, code_count, stride),
                      .y = pl_column_major(y, count, k, stride),
                      .weights = raw->roles[PURELIN_ROW_WEIGHT].columns ? weights : nullptr,
                      .checked = true,
                      .first_row = raw->first + rows[0]};
    memset(low, 0, low_count * stride * sizeof *low);
    for (size_t j = 0, step = taps * stride, offset = 0; j < schema->input_count; j++) {
        const double *column = pl_get_raw_column(schema, raw, j);
        bool categorical = pl_column(schema, j)->categorical;
        if (pl_column(schema, j)->absorbed) {
            gather_rows(codes, column, rows, count);
            codes += stride;
            continue;
        }
        for (size_t tap = 0; tap < taps; tap++) {
            size_t start = offset + tap * stride;
            gather_rows(categorical ? codes + tap * stride : x + start,
                        column - schema->delays[tap], rows, count);
            if (!categorical && !form_powers(x + start, step, low_count ? low + start : scratch,
                                             low_count ? step : 0, degree, count))
                return PL_BAD_DATA(error, "column '%s' is too large: its power %zu overflows",
                                   pl_column_name(schema, j).text, degree);
        }
        codes += categorical ? step : 0;
        offset += categorical ? 0 : degree * step;
    }
    for (size_t j = schema->input_count; j < pl_count_raw_columns(schema, raw); j++, y += stride)
        gather_rows(y, pl_get_raw_column(schema, raw, j), rows, count); /* the weights follow y */
    return emit_block(encoder, &block, error);
}

/* Finite rows of positive weight need no copy if the factors all precede or follow the numbers. */
static bool view_columns(const pl_encoder *encoder, const pl_raw_rows *raw, pl_block *block)
{
    const purelin_schema *schema = &encoder->decoder.schema;
    size_t count = schema->input_count, boundary = 1;
    if (!encoder->consumer->accepts_codes || !raw->is_finite || schema->degree > 1 ||
        encoder->decoder.numeric_inputs)
        return false;
    bool leads = schema->inputs[0].categorical;
    while (boundary < count && schema->inputs[boundary].categorical == leads)
        boundary++;
    for (size_t j = boundary; j < count; j++)
        if (schema->inputs[j].categorical == leads)
            return false;
    purelin_matrix first = pl_submatrix(raw->roles[PURELIN_INPUT], 0, raw->count, 0, boundary),
                   second = pl_submatrix(raw->roles[PURELIN_INPUT], 0, raw->count, boundary,
                                         count - boundary);
    *block = (pl_block){.x = leads ? second : first,
                        .codes = leads ? first : second,
                        .y = raw->roles[PURELIN_TARGET],
                        .weights = raw->roles[PURELIN_ROW_WEIGHT].data,
                        .checked = true,
                        .first_row = raw->first};
    for (size_t i = 0; block->weights && i < raw->count; i++)
        if (block->weights[i] == 0)
            return false;
    return true;
}

static bool is_single_block(const pl_encoder *encoder)
{
    const pl_decoder *decoder = &encoder->decoder;
    return encoder->consumer->single_block &&
           !(decoder->schema.input_count && pl_get_stored_column(decoder, 0).group->csr);
}

static size_t get_expanded_rows(const pl_encoder *encoder)
{
    const purelin_schema *schema = &encoder->decoder.schema;
    pl_coding coding = encoder->consumer->coding;
    size_t width = encoder->consumer->accepts_codes
                       ? schema->input_count * schema->degree * schema->delay_count
                       : pl_input_count(schema, coding) + pl_output_count(schema, coding);
    if (is_single_block(encoder))
        return encoder->decoder.batch.rows;
    if (width > PURELIN_MAX_SUMMARY_INPUTS) /* no Gram matrix, and the rows may be sparse */
        return MAX_CONVERTED_CELLS / width + 1;
    return pl_max(EXPANDED_CELLS / (width + 1), pl_clamp(width, MIN_EXPANDED_ROWS, MAX_WIDE_ROWS));
}

static purelin_status expand_rows(pl_encoder *encoder, pl_raw_rows *raw, purelin_error *error)
{
    pl_delay_buffer *history = &encoder->history;
    purelin_status status = decode(encoder, raw, true, error);
    bool is_finite = !status && pl_are_rows_finite(raw);
    if (status || (!is_finite && (status = pl_check_cells(&encoder->decoder, raw, error))))
        return status;
    raw->is_finite = is_finite && !history->length;
    pl_block block;
    if (view_columns(encoder, raw, &block))
        return emit_block(encoder, &block, error);
    size_t first_complete = history->length - history->filled_rows;
    for (size_t j = 0; history->length && j < history->columns; j++)
        memcpy(pl_get_raw_column(&encoder->decoder.schema, raw, j) - history->length,
               history->values + j * history->length, history->length * sizeof(double));
    pl_delay_buffer_append(history, raw->roles[PURELIN_INPUT]);

    size_t step = pl_min(get_expanded_rows(encoder), raw->count);
    size_t *rows = (size_t *)pl_buffer_reserve(&encoder->row_indices, 2, step, 0);
    pl_decoder *decoder = &encoder->decoder;
    if (!rows || !(encoder->consumer->keeps_all_rows ||
                   pl_reserve_row_counts(&decoder->counts, &decoder->arena, &decoder->schema)))
        return PL_NO_MEMORY(error);
    for (size_t first = 0; !status && first < raw->count; first += step) {
        size_t count = pl_select_rows(decoder, raw, first, pl_min(first + step, raw->count),
                                      first_complete, encoder->consumer->keeps_all_rows, rows);
        status = count ? emit_expanded(encoder, raw, rows, count, error) : PURELIN_OK;
    }
    return status;
}

/* ---- Sparse rows ---- */

/* Emits the selected rows, as a copy. */
static purelin_status emit_sparse_subset(pl_encoder *encoder, const pl_raw_rows *raw,
                                         const size_t *rows, size_t count, purelin_error *error)
{
    const purelin_schema *schema = &encoder->decoder.schema;
    const pl_sparse_rows *all = &raw->sparse;
    size_t k = raw->roles[PURELIN_TARGET].columns, stride = pl_block_stride(count + 1),
           nonzeros = pl_count_nonzeros(*all);
    double *y = pl_buffer_reserve(&encoder->columns, (k + 2) * stride + 2 * nonzeros, 1, 0);
    if (!y)
        return PL_NO_MEMORY(error);
    double *weights = y + k * stride, *values = weights + 2 * stride;
    size_t *offsets = (size_t *)(weights + stride), next = offsets[0] = 0;
    uint32_t *columns = (uint32_t *)(values + nonzeros);
    for (size_t i = 0; i < count; offsets[++i] = next)
        for (size_t p = all->offsets[rows[i]]; p < all->offsets[rows[i] + 1]; p++, next++) {
            columns[next] = all->columns[p];
            values[next] = all->values[p];
        }
    for (size_t j = schema->input_count; j < pl_count_raw_columns(schema, raw); j++)
        gather_rows(y + (j - schema->input_count) * stride, pl_get_raw_column(schema, raw, j), rows,
                    count);
    pl_block block = {.x = {.rows = count},
                      .sparse = {count, offsets, columns, values},
                      .y = pl_column_major(y, count, k, stride),
                      .weights = raw->roles[PURELIN_ROW_WEIGHT].columns ? weights : nullptr,
                      .checked = true,
                      .first_row = raw->first + rows[0]};
    return emit_block(encoder, &block, error);
}

/* Emits the next block of a CSR group. Leaves raw->count 0 if only the dense decoder can tell which
 * columns have rounded integers. */
static purelin_status encode_sparse_rows(pl_encoder *encoder, const purelin_column_group *group,
                                         pl_raw_rows *raw, purelin_error *error)
{
    pl_decoder *decoder = &encoder->decoder;
    size_t max_rows =
        pl_clamp(MAX_CONVERTED_CELLS / (decoder->schema.target_count + 1), 1, MAX_VIEW_ROWS);
    bool rounded = false;
    purelin_status status = pl_decode_sparse_rows(
        &encoder->sparse, &decoder->batch, group, raw->first,
        pl_min(max_rows, decoder->batch.rows - raw->first), &raw->sparse, &rounded, error);
    if (status || (rounded && decoder->reads_targets))
        return status;
    raw->count = raw->sparse.rows;
    if ((status = decode(encoder, raw, true, error)) || pl_are_rows_finite(raw))
        return status ? status : emit_views(encoder, raw, error);

    if ((status = pl_check_cells(decoder, raw, error)))
        return status;
    size_t *rows = (size_t *)pl_buffer_reserve(&encoder->row_indices, 2, raw->count, 0);
    if (!rows || !pl_reserve_row_counts(&decoder->counts, &decoder->arena, &decoder->schema))
        return PL_NO_MEMORY(error);
    size_t count =
        pl_select_rows(decoder, raw, 0, raw->count, 0, encoder->consumer->keeps_all_rows, rows);
    return count ? emit_sparse_subset(encoder, raw, rows, count, error) : PURELIN_OK;
}

/* ---- Batches ---- */

static size_t get_view_rows(const pl_encoder *encoder)
{
    const pl_decoder *decoder = &encoder->decoder;
    const purelin_schema *schema = &decoder->schema;
    if (decoder->batch.rows == 1 || is_single_block(encoder))
        return decoder->batch.rows;
    size_t width = 1 + (pl_is_viewable(decoder, PURELIN_INPUT) ? 0 : schema->input_count),
           min_rows = width > 1 ? MIN_CONVERTED_ROWS : MAX_WIDE_ROWS;
    if (!pl_is_viewable(decoder, PURELIN_TARGET))
        width += encoder->consumer->accepts_codes ? schema->target_count
                                                  : pl_output_count(schema, PL_ALL_LEVELS);
    if (width <= 1)
        return MAX_VIEW_ROWS;
    return pl_clamp(CONVERTED_CELLS / width / 64 * 64,
                    pl_min(min_rows, MAX_CONVERTED_CELLS / width + 1), MAX_VIEW_ROWS);
}

static purelin_status encode_dense_rows(pl_encoder *encoder, pl_raw_rows *raw, purelin_error *error)
{
    const pl_decoder *decoder = &encoder->decoder;
    bool may_drop_rows = !encoder->plain_inputs || decoder->has_missing;
    raw->sparse.rows = 0;
    size_t block_count = encoder->consumer->accepts_codes && !encoder->plain_inputs ? 1 : 4;
    raw->count = pl_min(
        may_drop_rows ? pl_max(block_count * get_expanded_rows(encoder), encoder->history.length)
                      : get_view_rows(encoder),
        decoder->batch.rows - raw->first);
    purelin_status status = encoder->plain_inputs ? decode(encoder, raw, false, error) : PURELIN_OK;
    if (status)
        return status;
    return !may_drop_rows || (encoder->plain_inputs && pl_are_rows_finite(raw))
               ? emit_views(encoder, raw, error)
               : expand_rows(encoder, raw, error);
}

purelin_status pl_encode_batch(pl_encoder *encoder, purelin_error *error)
{
    const pl_decoder *decoder = &encoder->decoder;
    const purelin_column_group *sparse = encoder->consumer->accepts_sparse && encoder->plain_inputs
                                             ? pl_get_sparse_group(decoder)
                                             : nullptr;
    purelin_status status = PURELIN_OK;
    for (pl_raw_rows raw = {}; !status && raw.first < decoder->batch.rows; raw.first += raw.count) {
        if (!pl_poll_progress(encoder->progress))
            return PL_CANCELLED(error);
        raw = (pl_raw_rows){.first = raw.first};
        if (sparse)
            status = encode_sparse_rows(encoder, sparse, &raw, error);
        if (!status && !raw.count)
            status = encode_dense_rows(encoder, &raw, error);
        encoder->progress->rows += raw.count;
    }
    return status;
}
