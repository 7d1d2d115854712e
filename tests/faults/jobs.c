#include "jobs.h"

#include <math.h>

constexpr int ROWS = 40;
constexpr int LARGE_ROWS = 12000;
constexpr int LARGE_WIDTH = 48;
enum {
    GROUP,
    FIRST,
    SECOND,
    SUM,
    NEAR_SUM,
    HAS_MISSING,
    WEIGHT,
    CLASS,
    TARGET,
    OTHER_TARGET,
    COLUMNS
};

static double cells[COLUMNS][ROWS], noise[LARGE_WIDTH + 1][LARGE_ROWS];
static double doses[ROWS], row_offsets[ROWS + 1], column_indices[ROWS];

static void fill_data(void)
{
    if (cells[GROUP][1] != 0)
        return;
    uint64_t state = 1;
    for (size_t j = 0; j <= LARGE_WIDTH; j++)
        for (size_t i = 0; i < LARGE_ROWS; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            noise[j][i] = (double)(state >> 44) * 0x1p-19 - 1;
        }
    for (size_t i = 0; i < ROWS; i++) {
        cells[GROUP][i] = (double)(i % 3);
        doses[i] = i == ROWS - 1 ? 9.5 : 0.25 * (double)(i % 5);
        row_offsets[i + 1] = (double)(i + 1);
        column_indices[i] = noise[6][i] > 0;
        cells[FIRST][i] = noise[0][i];
        cells[SECOND][i] = noise[1][i];
        cells[SUM][i] = noise[0][i] + noise[1][i];
        cells[NEAR_SUM][i] = cells[SUM][i] + 1e-7 * noise[2][i];
        cells[HAS_MISSING][i] = i % 7 ? noise[3][i] : NAN;
        cells[WEIGHT][i] = (double)(i % 4);
        cells[CLASS][i] = floor(1.5 * (noise[0][i] + 1));
        cells[TARGET][i] = 2 * noise[0][i] - noise[1][i] + noise[4][i];
        cells[OTHER_TARGET][i] = noise[1][i] + 1e-9 * noise[5][i];
    }
}

#define VIEW(array, n, m, stride)                                                                  \
    {array, PURELIN_F64, n, m, sizeof(double), (stride) * sizeof(double)}
#define CELLS(first, count) VIEW(cells[first], ROWS, count, ROWS)
#define NOISE(n, m) {.x = VIEW(noise[1], n, m, LARGE_ROWS), .y = VIEW(noise[0], n, 1, LARGE_ROWS)}
#define INPUTS(first, count) .x = CELLS(first, count), .y = CELLS(TARGET, 2)

static const char *const LEVELS[] = {"north", "\"checksum\":\"", "süd\n"}, *const CODES[] = {"-99"};
static const purelin_column MIXED[] = {
    {.name = "group", .categorical = true, .levels = LEVELS, .level_count = 3},
    {.name = "\"reals\":\"", .precision = PURELIN_F32}};
constexpr size_t DELAYS[] = {0, 2};
static const purelin_schema WITH_LEVELS = {.inputs = MIXED,
                                           .input_count = 2,
                                           .target_count = 2,
                                           .degree = 2,
                                           .missing_codes = CODES,
                                           .missing_code_count = 1};
static const purelin_schema WITH_DELAYS = {
    .input_count = 2, .target_count = 2, .delays = DELAYS, .delay_count = 2};
static const purelin_schema WITH_CUBES = {.input_count = 2, .target_count = 2, .degree = 3};
static const purelin_schema WITH_CLASSES = {.targets = MIXED, .input_count = 2, .target_count = 1};

static const char *const NUMBERS[] = {"0", "1", "2", "3"};
static const purelin_column EFFECTS[] = {
    {.name = "weight", .categorical = true, .levels = NUMBERS, .level_count = 4, .absorbed = true},
    {.name = "class", .categorical = true, .levels = NUMBERS, .level_count = 3, .absorbed = true},
    {.name = "x"}};
static const purelin_schema WITH_EFFECTS = {.inputs = EFFECTS, .input_count = 3, .target_count = 2};

/* Strings that are numbers, strings that are levels, numbers as levels, and two sparse columns. */
static const char *const NUMERALS[] = {"0.5", " 1.5", "2.75", "-4.25"};
static const purelin_column BATCH_COLUMNS[] = {{.name = "numerals",
                                                .categorical = true,
                                                .levels = NUMERALS,
                                                .level_count = 4,
                                                .usage = PURELIN_AS_INFERRED},
                                               {.name = "region",
                                                .categorical = true,
                                                .levels = LEVELS,
                                                .level_count = 3,
                                                .usage = PURELIN_AS_INFERRED},
                                               {.name = "dose", .usage = PURELIN_AS_LEVELS}};
static const purelin_csr SPARSE_LAYOUT = {VIEW(row_offsets, ROWS + 1, 1, 0),
                                          VIEW(column_indices, ROWS, 1, 0), 2};
static const purelin_column_group GROUPS[] = {
    {.values = CELLS(WEIGHT, 1), .columns = &BATCH_COLUMNS[0]},
    {.values = CELLS(GROUP, 1), .columns = &BATCH_COLUMNS[1]},
    {.values = VIEW(doses, ROWS, 1, 0), .columns = &BATCH_COLUMNS[2]},
    {.values = CELLS(FIRST, 1), .csr = &SPARSE_LAYOUT},
    {.role = PURELIN_TARGET, .values = CELLS(TARGET, 2)}};
static const purelin_batch BATCHES[] = {{GROUPS, 5, 0, ROWS / 2, 0},
                                        {GROUPS, 5, ROWS / 2, ROWS / 2, 0}};

static const job JOBS[] = {
    {.name = "plain", .data = {INPUTS(FIRST, 2)}},
    {.name = "no inputs", .data = {INPUTS(FIRST, 0)}},
    {.name = "no bias", .data = {INPUTS(FIRST, 2)}, .options = {.no_bias = true, .refine = true}},
    {.name = "collinear", .saved = true, .data = {INPUTS(FIRST, 3)}, .options = {.stats = true}},
    {.name = "ill-conditioned", .data = {INPUTS(SECOND, 3)}},
    {.name = "qr",
     .expected_solver = "qr",
     .data = {INPUTS(FIRST, 2)},
     .options = {.solver = "qr"}},
    {.name = "svd",
     .expected_solver = "svd",
     .data = {INPUTS(FIRST, 3)},
     .options = {.solver = "svd"}},
    {.name = "wide", .data = NOISE(6, 20)},
    {.name = "wide ridge", .data = NOISE(6, 20), .options = {.ridge_choice = PURELIN_RIDGE_LOO}},
    {.name = "stats", .saved = true, .data = {INPUTS(FIRST, 2)}, .options = {.stats = true}},
    {.name = "ridge", .data = {INPUTS(FIRST, 3)}, .options = {.ridge = 0.5}},
    {.name = "gcv", .data = {INPUTS(FIRST, 2)}, .options = {.ridge_choice = PURELIN_RIDGE_GCV}},
    {.name = "loo", .data = {INPUTS(FIRST, 2)}, .options = {.ridge_choice = PURELIN_RIDGE_LOO}},
    {.name = "levels", .saved = true, .data = {INPUTS(GROUP, 2), .schema = &WITH_LEVELS}},
    {.name = "levels gcv",
     .data = {INPUTS(GROUP, 2), .schema = &WITH_LEVELS},
     .options = {.ridge_choice = PURELIN_RIDGE_GCV}},
    {.name = "effects",
     .saved = true,
     .data = {.x = CELLS(WEIGHT, 3), .y = CELLS(FIRST, 2), .schema = &WITH_EFFECTS},
     .options = {.stats = true}},
    {.name = "cg",
     .expected_solver = "cg",
     .data = {INPUTS(GROUP, 2), .schema = &WITH_LEVELS},
     .options = {.solver = "cg"}},
    {.name = "collinear loo",
     .data = {INPUTS(FIRST, 3)},
     .options = {.ridge_choice = PURELIN_RIDGE_LOO}},
    {.name = "tiny ridge", .data = {INPUTS(FIRST, 3)}, .options = {.ridge = 1e-20}},
    {.name = "redundant powers", .data = {INPUTS(GROUP, 2), .schema = &WITH_CUBES}},
    {.name = "delays", .data = {INPUTS(FIRST, 2), .schema = &WITH_DELAYS}},
    {.name = "classes",
     .saved = true,
     .data = {.x = CELLS(FIRST, 2), .y = CELLS(CLASS, 1), .schema = &WITH_CLASSES}},
    {.name = "missing cells",
     .data = {INPUTS(NEAR_SUM, 2), .row_weights = CELLS(WEIGHT, 1), .has_missing = true}},
    {.name = "lms",
     .expected_solver = "lms",
     .data = {INPUTS(FIRST, 2)},
     .options = {.solver = "lms", .epochs = 3}},
    {.name = "threads", .data = NOISE(LARGE_ROWS, 24), .options = {.threads = 2}, .large = true},
    {.name = "mixed",
     .expected_solver = "mixed",
     .data = NOISE(1500, LARGE_WIDTH),
     .options = {.solver = "mixed"},
     .large = true},
};

purelin_data get_batches(size_t first, size_t count)
{
    fill_data();
    return (purelin_data){.batches = BATCHES + first, .batch_count = count};
}

const job *get_job(size_t index)
{
    fill_data();
    return index < sizeof JOBS / sizeof *JOBS ? &JOBS[index] : nullptr;
}
