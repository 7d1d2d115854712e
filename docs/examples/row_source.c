/* A row source that makes its rows on demand, on every worker at once. It fits a cubic. */
#include <stdio.h>

#include <purelin.h>

enum { ROWS = 1000000, CHUNK = 4096, WORKERS = 4 };

typedef struct {
    size_t next_row;
    struct {
        size_t first, rows;
        double x[CHUNK], y[CHUNK];
    } workers[WORKERS];
} curve;

static purelin_status begin(void *context, size_t workers, purelin_error *error)
{
    (void)workers; /* at most options.threads */
    (void)error;
    ((curve *)context)->next_row = 0;
    return PURELIN_OK;
}

/* Calls take turns, so this only reserves the rows. */
static purelin_status claim(void *context, size_t worker, bool *found, purelin_error *error)
{
    (void)error;
    curve *all = context;
    size_t left = ROWS - all->next_row, rows = left < CHUNK ? left : CHUNK;
    all->workers[worker].first = all->next_row;
    all->workers[worker].rows = rows;
    all->next_row += rows;
    *found = rows > 0;
    return PURELIN_OK;
}

/* Calls overlap, so the work belongs here. */
static purelin_status read_rows(void *context, size_t worker, purelin_chunk *chunk,
                                purelin_error *error)
{
    (void)error;
    curve *all = context;
    size_t rows = all->workers[worker].rows;
    double *x = all->workers[worker].x, *y = all->workers[worker].y;
    for (size_t i = 0; i < rows; i++) {
        x[i] = (double)(all->workers[worker].first + i) / ROWS;
        y[i] = 1 + x[i] * (2 + x[i] * (3 + x[i] * 4));
    }
    chunk->data.x = purelin_row_major(x, rows, 1);
    chunk->data.y = purelin_row_major(y, rows, 1);
    return PURELIN_OK;
}

int main(void)
{
    static curve state;
    purelin_schema schema = {
        .inputs = &(purelin_column){.name = "t"}, .input_count = 1, .target_count = 1, .degree = 3};
    purelin_source source = {.context = &state,
                             .schema = &schema,
                             .rows = ROWS,
                             .rewinds = true,
                             .begin = begin,
                             .claim = claim,
                             .read = read_rows};
    purelin_model *model = NULL;
    purelin_error error;
    if (purelin_fit_source(&source, &(purelin_options){.threads = WORKERS}, &model, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const purelin_report *report = purelin_model_report(model);
    printf("y = %g", report->bias[0]);
    for (size_t j = 0; j < report->input_count; j++)
        printf(" + %g %s", report->weights[j], report->inputs[j]);
    printf("\n");
    purelin_model_free(model);
    return 0;
}
