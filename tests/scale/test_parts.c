/* Text with quoted line breaks, divided into many parts. Each row holds its own number. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "purelin_table.h"

constexpr int ROWS = 6000;

static char path[] = "/tmp/purelin-parts-XXXXXX";

typedef struct {
    const char *line_end;
    int text_column;    /* 0, 1 or 2 */
    int first_text_row; /* the rows before this one have none */
    int max_pieces;
} text_layout;

static void write_text(FILE *file, const text_layout *layout)
{
    const char *const pieces[] = {layout->line_end, layout->line_end, ",", "\"\"", "word", " ",
                                  "1,2,3"};
    fputc('"', file);
    for (int remaining = rand() % layout->max_pieces; remaining > 0; remaining--)
        fputs(pieces[(size_t)rand() % (sizeof pieces / sizeof *pieces)], file);
    fputc('"', file);
}

static void write_table(const text_layout *layout)
{
    static const char *const headers[] = {"text,x,y", "x,text,y", "x,y,text"};
    FILE *file = fopen(path, "w");
    if (!file)
        abort();
    fprintf(file, "%s%s", headers[layout->text_column], layout->line_end);
    for (int row = 0; row < ROWS; row++) {
        for (int column = 0; column < 3; column++) {
            if (column != layout->text_column)
                fprintf(file, "%d", row);
            else if (row >= layout->first_text_row && rand() % 4)
                write_text(file, layout);
            else
                fputs(rand() % 8 ? "plain text" : "a 5\" nail", file);
            fputs(column < 2 ? "," : layout->line_end, file);
        }
    }
    fclose(file);
}

/* Checks that the part's rows continue from *next. */
static purelin_status read_part(size_t part, size_t parts, size_t *next, purelin_error *error)
{
    purelin_table_options options = {(const char *[]){path}, 1,
                                     .targets = "y",         .inputs = "x",
                                     .part = part,           .part_count = parts};
    purelin_table *table = nullptr;
    assert_int_equal(purelin_table_open(&options, &table, error), PURELIN_OK);
    const purelin_source *source = purelin_table_source(table);
    purelin_status status = source->begin(source->context, 1, error);
    bool found = false;
    while (!status && !(status = source->claim(source->context, 0, &found, error)) && found) {
        purelin_chunk chunk = {};
        status = source->read(source->context, 0, &chunk, error);
        const purelin_matrix *x = &chunk.data.x;
        for (size_t row = 0; !status && row < x->rows; row++, ++*next)
            assert_true(*(const double *)((const char *)x->data + (ptrdiff_t)row * x->row_stride) ==
                        (double)*next);
    }
    purelin_table_close(table);
    return status;
}

static void check_parts(size_t parts)
{
    size_t next = 0;
    for (size_t part = 0; part < parts; part++) {
        size_t first_row = next;
        purelin_error error;
        if (read_part(part, parts, &next, &error))
            fail_msg("%s", error.message);
        assert_true(next > first_row); /* the file was divided, not assigned to one part */
    }
    assert_int_equal(next, ROWS);
}

static void each_row_is_in_one_part(void **)
{
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    for (int trial = 0; trial < 18; trial++) {
        write_table(&(text_layout){line_ends[trial % 3], trial / 3 % 3, trial < 9 ? 50 : ROWS / 2,
                                   trial % 2 ? 6 : 120});
        check_parts(2);
        check_parts(11);
    }
}

/* Writes the rows, with one quoted cell of many equal lines among them. */
static void write_long_cell(const char *line)
{
    FILE *file = fopen(path, "w");
    if (!file)
        abort();
    fputs("x,y,text\n", file);
    for (int row = 0; row < 10 * ROWS; row++) {
        fprintf(file, "%d,%d,%s", row, row, row == 5 * ROWS ? "\"" : "");
        for (int i = 0; row == 5 * ROWS && i < 20000; i++)
            fputs(line, file);
        fputs(row == 5 * ROWS ? "\"\n" : "\n", file);
    }
    fclose(file);
}

static void a_boundary_in_a_long_cell_moves_past_it(void **)
{
    size_t next = 0;
    write_long_cell("a line of prose\n");
    assert_int_equal(read_part(0, 2, &next, nullptr), PURELIN_OK);
    assert_int_equal(next, 5 * ROWS + 1);
    assert_int_equal(read_part(1, 2, &next, nullptr), PURELIN_OK);
    assert_int_equal(next, 10 * ROWS);
}

static void a_cell_that_resembles_rows_is_an_error(void **)
{
    size_t next = 0;
    purelin_error error;
    write_long_cell("1000,1000,text\n");
    assert_int_equal(read_part(0, 2, &next, &error), PURELIN_BAD_DATA);
    assert_non_null(strstr(error.message, "line 30002"));
    assert_non_null(strstr(error.message, "cannot divide the file"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_is_in_one_part),
        cmocka_unit_test(a_boundary_in_a_long_cell_moves_past_it),
        cmocka_unit_test(a_cell_that_resembles_rows_is_an_error),
    };
    close(mkstemp(path));
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    unlink(path);
    return failures;
}
