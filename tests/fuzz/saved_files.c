/* Repairs the checksum of a mutated file, and exercises the model that it holds. */
#include <math.h>
#include <zlib.h>

#include "fuzz.h"

enum { LENGTH_SIZE = 8, CHECKSUM_SIZE = 8, ROWS = 24, MAX_COLUMNS = 64, MAX_DELAY = 1000 };

/* Up to the brace that closes the first, and the spaces after it. */
static uint64_t find_header_length(const char *header, size_t size)
{
    size_t offset = 0;
    bool is_quoted = false;
    for (int depth = 0; offset < size && (!offset || depth > 0); offset++) {
        if (is_quoted && header[offset] == '\\' && offset + 1 < size)
            offset++;
        else if (header[offset] == '"')
            is_quoted = !is_quoted;
        else if (!is_quoted)
            depth += (header[offset] == '{') - (header[offset] == '}');
    }
    while (offset < size && header[offset] == ' ')
        offset++;
    return offset;
}

char *repair_framing(const uint8_t *bytes, size_t size)
{
    static const char key[] = "\"checksum\":\"";
    char *file = memcpy(malloc(size), bytes, size), digits[CHECKSUM_SIZE + 1];
    char *found = memmem(file, size, key, sizeof key - 1);
    if (!found || found + sizeof key + CHECKSUM_SIZE > file + size)
        return file;
    uint64_t length = find_header_length(file + LENGTH_SIZE, size - LENGTH_SIZE);
    memcpy(file, &length, LENGTH_SIZE);
    char *checksum = memset(found + sizeof key - 1, '0', CHECKSUM_SIZE);
    snprintf(digits, sizeof digits, "%08x", (unsigned)crc32_z(0, (uint8_t *)file, size));
    memcpy(checksum, digits, CHECKSUM_SIZE);
    return file;
}

bool make_rows(const purelin_schema *schema, purelin_data *data)
{
    static double cells[MAX_COLUMNS][ROWS];
    size_t m = schema->input_count, k = schema->target_count;
    if (m + k > MAX_COLUMNS || schema->delays[schema->delay_count - 1] > MAX_DELAY)
        return false;
    for (size_t j = 0; j < m + k; j++) {
        const purelin_column *column = j < m ? &schema->inputs[j] : &schema->targets[j - m];
        for (size_t i = 0; i < ROWS; i++)
            cells[j][i] = !column->categorical  ? sin((double)(i * i + 7 * j * i))
                          : column->level_count ? (double)((i + i / (j + 2)) % column->level_count)
                                                : NAN;
    }
    *data = (purelin_data){.x = purelin_column_major(cells[0], ROWS, m),
                           .y = purelin_column_major(cells[m], ROWS, k),
                           .schema = schema,
                           .has_missing = true};
    return true;
}

static void read_fields(const purelin_model *model)
{
    volatile double last = 0;
    purelin_field field;
    for (size_t index = 0; purelin_model_field(model, index, &field); index++) {
        size_t cells = 1;
        for (size_t d = 0; d < field.dimensions; d++)
            cells *= field.shape[d];
        for (size_t i = 0; i < cells; i++) {
            last = field.numbers ? field.numbers[i] : (double)strlen(field.texts[i]);
            REQUIRE(!field.whole || !(last < 0 || isinf(last)));
        }
    }
}

static void apply_model(const purelin_model *model, const purelin_data *data)
{
    const purelin_report *report = purelin_model_report(model);
    double *outputs = calloc(ROWS * report->output_count, sizeof *outputs);
    purelin_error error = {};
    if (check_status(purelin_predict(model, data, nullptr, outputs, &error), &error) &&
        report->class_count)
        REQUIRE(purelin_class_of(model, outputs) < (ptrdiff_t)report->class_count);
    purelin_scores *scores = nullptr;
    check_status(purelin_score(model, data, nullptr, &scores, &error), &error);
    purelin_free(scores);
    purelin_filter *filter = nullptr;
    purelin_options rule = {.solver = "nlms"};
    if (check_status(purelin_filter_new(nullptr, model, &rule, &filter, &error), &error))
        check_status(purelin_filter_process(filter, data, outputs, &error), &error);
    purelin_filter_free(filter);
    free(outputs);
}

void exercise_model(const purelin_model *model)
{
    read_fields(model);
    purelin_data data;
    if (make_rows(purelin_model_schema(model), &data))
        apply_model(model, &data);
    void *first = nullptr, *second = nullptr;
    size_t first_size = 0, second_size = 0;
    purelin_model *copy = nullptr;
    REQUIRE(purelin_model_encode(model, &first, &first_size, nullptr) == PURELIN_OK);
    REQUIRE(purelin_model_decode(first, first_size, &copy, nullptr) == PURELIN_OK);
    REQUIRE(purelin_model_encode(copy, &second, &second_size, nullptr) == PURELIN_OK);
    REQUIRE(first_size == second_size && memcmp(first, second, first_size) == 0);
    purelin_model_free(copy);
    purelin_free(first);
    purelin_free(second);
}
