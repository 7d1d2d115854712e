/* Each worker numbers the levels in its own order, and a model's columns are known only after the
 * last row. So a dense block's entries first have the columns of x, followed by those of `codes`
 * with the value code + 1, and are then renumbered in place. */
#include "solve/iterative/row_store.h"

#include "data/dictionary.h"
#include "util/matrix.h"

/* For the number of workers: storing a row costs about as much as reading it. */
constexpr double FLOPS_PER_ROW = 100;

/* The levels of one raw column that a worker has read. */
typedef struct {
    pl_string_list names;
    pl_vector occurs;   /* a bool for each */
    ptrdiff_t *indices; /* in the model's schema */
} worker_levels;

typedef struct {
    alignas(64) pl_arena *arena;
    pl_vector blocks;
    worker_levels *inputs, classes; /* see count_coded_inputs */
    pl_dd weight;
} worker_rows;

typedef struct {
    const purelin_source *source;
    worker_rows *workers;
    size_t worker_count;
} loader;

pl_row_builder pl_allocate_rows(pl_arena *arena, size_t rows, size_t capacity)
{
    capacity++; /* pl_append_entry also writes a zero */
    double *values = pl_arena_doubles(arena, capacity + capacity / 2 + rows + 2, 1);
    if (!values)
        return (pl_row_builder){};
    size_t *offsets = (size_t *)(values + capacity);
    offsets[0] = 0;
    return (pl_row_builder){0, 0, offsets, (uint32_t *)(offsets + rows + 1), values};
}

/* All the raw inputs if any is categorical, and otherwise 0. */
static size_t count_coded_inputs(const purelin_schema *schema)
{
    return pl_count_input_factors(schema) ? schema->input_count : 0;
}

static worker_levels *get_levels(const loader *load, size_t worker, size_t column)
{
    worker_rows *rows = &load->workers[worker];
    return column < load->source->schema->input_count ? &rows->inputs[column] : &rows->classes;
}

/* ---- Blocks ---- */

static double load_cell(const purelin_matrix *view, size_t row, size_t column)
{
    return pl_load_double(pl_element_address(view, row, column), view->type);
}

static bool is_used(const pl_block *block, size_t row)
{
    return !block->weights || block->weights[row] > 0;
}

static bool contains_address(purelin_matrix vector, const void *address)
{
    return vector.row_stride > 0 &&
           (uintptr_t)address - (uintptr_t)vector.data < vector.rows * (size_t)vector.row_stride;
}

/* Whether the nonzeros are the caller's arrays, which outlive the fit. */
static bool is_resident(const purelin_source *source, const pl_block *block)
{
    const purelin_column_group *group = block->origin->roles[PURELIN_INPUT].group;
    return source->resident && group && group->csr && !block->sparse.offsets[0] &&
           contains_address(group->values, block->sparse.values) &&
           contains_address(group->csr->column_indices, block->sparse.columns);
}

static size_t count_entries(const pl_block *block)
{
    size_t count = pl_count_nonzeros(block->sparse) + block->x.rows * block->codes.columns;
    for (size_t i = 0; i < block->x.rows; i++)
        for (size_t j = 0; j < block->x.columns; j++)
            count += load_cell(&block->x, i, j) != 0;
    return block->x_low.data ? 2 * count : count;
}

static pl_sparse_rows copy_inputs(pl_arena *arena, const pl_block *block)
{
    const pl_sparse_rows *sparse = &block->sparse;
    pl_row_builder builder = pl_allocate_rows(arena, block->x.rows, count_entries(block));
    for (size_t i = 0; builder.values && i < block->x.rows; i++) {
        if (!is_used(block, i))
            continue;
        if (sparse->rows)
            for (size_t p = sparse->offsets[i]; p < sparse->offsets[i + 1]; p++)
                pl_append_entry(&builder, sparse->columns[p], sparse->values[p]);
        for (size_t j = 0; j < block->x.columns; j++)
            pl_append_entry(&builder, j, load_cell(&block->x, i, j));
        for (size_t j = 0; block->x_low.data && j < block->x.columns; j++)
            pl_append_entry(&builder, j, load_cell(&block->x_low, i, j));
        for (size_t j = 0; j < block->codes.columns; j++)
            pl_append_entry(&builder, block->x.columns + j, load_cell(&block->codes, i, j) + 1);
        pl_end_row(&builder);
    }
    return pl_get_built_rows(&builder);
}

/* Returns the number of rows copied. */
static size_t copy_targets(pl_arena *arena, const pl_block *block, pl_row_block *stored)
{
    size_t rows = block->x.rows, width = block->classes ? 1 : block->y.columns, count = 0;
    double *targets = pl_arena_doubles(arena, rows, width + (block->weights != nullptr));
    if (!targets)
        return 0;
    double *weights = block->weights ? targets + rows * width : nullptr;
    for (size_t i = 0; i < rows; i++) {
        for (size_t c = 0; c < width; c++)
            targets[count * width + c] =
                block->classes ? block->classes[i] : load_cell(&block->y, i, c);
        if (weights)
            weights[count] = block->weights[i];
        count += is_used(block, i);
    }
    *stored = (pl_row_block){.weights = weights, .targets = targets};
    return count;
}

static bool record_levels(worker_levels *levels, const purelin_column *column,
                          const pl_block *block, const double *codes)
{
    for (size_t level = levels->names.count; level < column->level_count; level++) {
        const char *name = column->levels[level];
        if (!pl_string_list_append(&levels->names, (purelin_string_view){name, strlen(name)}) ||
            !pl_vector_append(&levels->occurs, &(bool){false}, sizeof(bool)))
            return false;
    }
    for (size_t i = 0; i < block->x.rows; i++)
        if (is_used(block, i))
            ((bool *)levels->occurs.data)[(size_t)codes[i]] = true;
    return true;
}

static bool record_block_levels(worker_rows *worker, const pl_block *block)
{
    const purelin_schema *schema = block->schema;
    bool recorded =
        !block->classes || record_levels(&worker->classes, schema->targets, block, block->classes);
    for (size_t j = 0, coded = 0; coded < block->codes.columns; j++)
        for (size_t tap = 0; schema->inputs[j].categorical && tap < schema->delay_count; tap++)
            recorded &=
                record_levels(&worker->inputs[j], &schema->inputs[j], block,
                              (const double *)pl_element_address(&block->codes, 0, coded++));
    return recorded;
}

static bool is_finite(const pl_block *block)
{
    purelin_matrix classes = purelin_column_major(block->classes, block->x.rows, 1);
    return (!block->x.columns || pl_get_kernel()->all_finite(&block->x)) &&
           pl_get_kernel()->all_finite(block->classes ? &classes : &block->y);
}

static purelin_status store_block(void *context, size_t worker_index, const pl_block *block,
                                  purelin_error *error)
{
    const loader *load = context;
    worker_rows *worker = &load->workers[worker_index];
    if (!is_finite(block))
        return PL_NOT_FINITE(error);
    pl_row_block stored = {};
    size_t rows = copy_targets(worker->arena, block, &stored);
    if (rows == block->sparse.rows && is_resident(load->source, block)) {
        stored.x = block->sparse;
        stored.x.offsets =
            pl_arena_memdup(worker->arena, stored.x.offsets, rows + 1, sizeof(size_t));
    } else {
        stored.x = copy_inputs(worker->arena, block);
    }
    worker->weight = pl_dd_add(worker->weight, block->weight);
    bool is_stored = !worker->arena->failed && record_block_levels(worker, block) &&
                     pl_vector_append(&worker->blocks, &stored, sizeof stored);
    return is_stored ? PURELIN_OK : PL_NO_MEMORY(error);
}

/* ---- Levels ---- */

/* Gives raw column j the levels that occur, in sorted order, and finds each worker's among them. */
static bool unite_levels(pl_arena *arena, const loader *load, size_t j, purelin_column *column)
{
    size_t capacity = 0, count = 0;
    for (size_t w = 0; w < load->worker_count; w++)
        capacity += get_levels(load, w, j)->names.count;
    const char **names = pl_arena_calloc(arena, capacity, sizeof *names);
    ptrdiff_t *indices = pl_arena_calloc(arena, capacity, sizeof *indices);
    bool united = !arena->failed;
    for (size_t w = 0; united && w < load->worker_count; w++) {
        const worker_levels *levels = get_levels(load, w, j);
        united = pl_find_names(levels->names.items, levels->names.count, names, count, indices);
        for (size_t level = 0; level < levels->names.count; level++)
            if (indices[level] < 0 && ((const bool *)levels->occurs.data)[level])
                names[count++] = levels->names.items[level];
    }
    column->levels = names;
    column->level_count = count;
    united = united && pl_sort_levels(column, names);
    column->level_order_count = 0;
    for (size_t w = 0; united && w < load->worker_count; w++) {
        worker_levels *levels = get_levels(load, w, j);
        levels->indices = indices;
        indices += levels->names.count;
        united = pl_find_names(levels->names.items, levels->names.count, names, column->level_count,
                               levels->indices);
    }
    return united;
}

/* Whether the model numbers the levels differently from matrices of indices that have a schema. */
static bool renumbers_levels(const purelin_source *source, const purelin_schema *schema)
{
    bool differs = false;
    for (size_t j = 0; j < pl_column_count(schema); j++) {
        const purelin_column *given = pl_column(source->schema, j), *column = pl_column(schema, j);

        for (size_t level = 0; level < pl_min(given->level_count, column->level_count); level++)
            differs |= strcmp(given->levels[level], column->levels[level]) != 0;
    }
    return differs && (source->schema->levels_renumbered || pl_declares_levels(source));
}

static purelin_status code_schema(pl_arena *arena, const loader *load,
                                  const purelin_options *options, purelin_summary *summary,
                                  purelin_error *error)
{
    purelin_schema schema = summary->schema;
    purelin_column *columns = pl_arena_calloc(arena, pl_column_count(&schema), sizeof *columns);
    bool is_coded = columns;
    for (size_t j = 0; is_coded && j < pl_column_count(&schema); j++) {
        columns[j] = *pl_column(&schema, j);
        is_coded = !columns[j].categorical || unite_levels(arena, load, j, &columns[j]);
    }
    if (!is_coded)
        return PL_NO_MEMORY(error);
    schema.inputs = columns;
    schema.targets = columns + schema.input_count;

    schema.levels_renumbered = renumbers_levels(load->source, &schema);
    purelin_status status = pl_finish_model_schema(&schema, options, error);
    if (status || (status = pl_check_input_count(&schema, error)))
        return status;
    return pl_schema_copy(&summary->arena, &schema, &summary->schema) ? PURELIN_OK
                                                                      : PL_NO_MEMORY(error);
}

/* Where a stored column lies among the model's inputs. */
typedef struct {
    size_t start;
    size_t raw; /* for a column of codes: its input */
    pl_expansion expansion;
} column_layout;

/* Returns the number of numeric columns, which come first. */
static size_t list_layouts(const purelin_schema *schema, column_layout *layouts)
{
    size_t numeric_count = pl_list_numeric_columns(schema, PL_MODEL_LEVELS, nullptr);
    column_layout *numeric = layouts, *coded = layouts + numeric_count;
    for (size_t j = 0, first = 0; j < schema->input_count; j++) {
        pl_expansion expansion = pl_get_expansion(schema, j, PL_MODEL_LEVELS);
        bool categorical = schema->inputs[j].categorical;
        for (size_t i = 0; i < expansion.taps * (categorical ? 1 : expansion.terms); i++)
            *(categorical ? coded++ : numeric++) = (column_layout){first + i, j, expansion};
        first += expansion.terms * expansion.taps;
    }
    return numeric_count;
}

/* The block's arrays are a copy, because it has codes. */
static void renumber_inputs(const worker_rows *worker, const column_layout *layouts,
                            size_t numeric_count, pl_sparse_rows x)
{
    pl_row_builder out = {0, 0, (size_t *)x.offsets, (uint32_t *)x.columns, (double *)x.values};
    for (size_t i = 0, p = 0; i < x.rows; i++) {
        for (; p < x.offsets[i + 1]; p++) {
            const column_layout *layout = &layouts[x.columns[p]];
            if (x.columns[p] < numeric_count) {
                pl_append_entry(&out, layout->start, x.values[p]);
                continue;
            }
            size_t level = (size_t)worker->inputs[layout->raw].indices[(size_t)x.values[p] - 1];
            if (level >= layout->expansion.first)
                pl_append_entry(
                    &out,
                    layout->start + (level - layout->expansion.first) * layout->expansion.taps, 1);
        }
        pl_end_row(&out);
    }
}

static bool renumber_blocks(pl_arena *arena, const loader *load, const purelin_schema *schema)
{
    bool has_codes = count_coded_inputs(schema);
    column_layout *layouts = pl_arena_calloc(
        arena, has_codes * schema->input_count * schema->degree * schema->delay_count,
        sizeof *layouts);
    if (!layouts)
        return false;
    size_t numeric_count = has_codes ? list_layouts(schema, layouts) : 0;
    double first_class = (double)pl_get_first_class(schema);
    for (const worker_rows *worker = load->workers; worker < load->workers + load->worker_count;
         worker++)
        for (size_t b = 0; b < worker->blocks.size / sizeof(pl_row_block); b++) {
            const pl_row_block *block = (const pl_row_block *)worker->blocks.data + b;
            if (has_codes)
                renumber_inputs(worker, layouts, numeric_count, block->x);
            const ptrdiff_t *classes = worker->classes.indices;
            for (size_t i = 0; classes && i < block->x.rows; i++)
                block->targets[i] = (double)classes[(size_t)block->targets[i]] - first_class;
        }
    return true;
}

/* ---- The pass ---- */

static bool collect_blocks(const loader *load, pl_row_store *store)
{
    size_t size = 0;
    for (size_t w = 0; w < load->worker_count; w++)
        size += load->workers[w].blocks.size;
    store->blocks = pl_arena_calloc(&store->arena, size, 1);
    for (size_t w = 0; store->blocks && w < load->worker_count; w++) {
        const worker_rows *worker = &load->workers[w];
        store->weight = pl_dd_add(store->weight, worker->weight);
        for (size_t b = 0; b < worker->blocks.size / sizeof(pl_row_block); b++) {
            pl_row_block block = ((const pl_row_block *)worker->blocks.data)[b];
            store->blocks[store->block_count++] = block;
            store->rows += block.x.rows;
            store->nonzeros += pl_count_nonzeros(block.x);
        }
    }
    return store->blocks;
}

static void free_levels(worker_levels *levels, size_t count)
{
    for (size_t j = 0; j < count; j++) {
        pl_string_list_free(&levels[j].names);
        pl_vector_free(&levels[j].occurs);
    }
}

static void free_worker(worker_rows *worker, const purelin_schema *schema)
{
    free_levels(worker->inputs, count_coded_inputs(schema));
    free_levels(&worker->classes, 1);
    pl_vector_free(&worker->blocks);
}

purelin_status pl_store_rows(pl_reader *reader, pl_row_store *store, purelin_summary *summary,
                             purelin_error *error)
{
    const purelin_schema *schema = reader->source->schema;
    if (!schema->target_count)
        return PL_BAD_DATA(error, "there are no targets");
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    loader load = {reader->source, .worker_count = pl_get_worker_count(reader, FLOPS_PER_ROW)};
    load.workers = pl_arena_calloc(&arena, load.worker_count, sizeof *load.workers);
    store->worker_arenas = pl_arena_calloc(&store->arena, load.worker_count, sizeof(pl_arena));
    if (arena.failed || store->arena.failed || !pl_summary_set_schema(summary, schema))
        return PL_NO_MEMORY(error);
    store->worker_count = load.worker_count;
    for (size_t w = 0; w < load.worker_count; w++)
        load.workers[w] = (worker_rows){
            &store->worker_arenas[w],
            .inputs = pl_arena_calloc(&arena, count_coded_inputs(schema), sizeof(worker_levels))};
    if (arena.failed)
        return PL_NO_MEMORY(error);

    pl_scan_job scan = {.consumer = {.schema = schema,
                                     .coding = PL_ALL_LEVELS,
                                     .accepts_codes = true,
                                     .accepts_sparse = true,
                                     .needs_low_halves = true,
                                     .context = &load,
                                     .consume = store_block},
                        .worker_count = load.worker_count};
    purelin_status status = pl_scan(reader, &scan, &summary->counts, error);
    if (!status && pl_has_levels(schema) && summary->counts.rows) {
        status = code_schema(&arena, &load, reader->progress.options, summary, error);
        if (!status && !renumber_blocks(&arena, &load, &summary->schema))
            status = PL_NO_MEMORY(error);
    }
    if (!status && !collect_blocks(&load, store))
        status = PL_NO_MEMORY(error);
    for (size_t w = 0; w < load.worker_count; w++)
        free_worker(&load.workers[w], schema);
    store->m = pl_input_count(&summary->schema, PL_MODEL_LEVELS);
    store->k = pl_output_count(&summary->schema, PL_MODEL_LEVELS);
    store->has_classes = pl_is_classifier(schema);
    return status;
}

void pl_row_store_free(pl_row_store *store)
{
    for (size_t w = 0; w < store->worker_count; w++)
        pl_arena_free(&store->worker_arenas[w]);
    pl_arena_free(&store->arena);
}
