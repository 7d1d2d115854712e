#include "assert_model.h"

#include "data/schema.h"
#include "support.h"

static void assert_same_strings(const char *const *a, const char *const *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_string_equal(a[i], b[i]);
}

static void assert_same_schema(const purelin_schema *a, const purelin_schema *b)
{
    assert_true(a->input_count == b->input_count && a->target_count == b->target_count &&
                a->degree == b->degree && a->delay_count == b->delay_count &&
                a->missing_code_count == b->missing_code_count && a->target_axis == b->target_axis);
    assert_memory_equal(a->delays, b->delays, a->delay_count * sizeof *a->delays);
    assert_same_strings(a->missing_codes, b->missing_codes, a->missing_code_count);
    for (size_t j = 0; j < pl_column_count(a); j++) {
        const purelin_column *left = pl_column(a, j), *right = pl_column(b, j);
        assert_string_equal(left->name, right->name);
        assert_true(left->categorical == right->categorical &&
                    left->level_count == right->level_count &&
                    (left->categorical || left->precision == right->precision));
        assert_same_strings(left->levels, right->levels, left->level_count);
    }
}

void assert_same_model(const purelin_model *actual, const purelin_model *expected)
{
    assert_same_schema(purelin_model_schema(actual), purelin_model_schema(expected));
    purelin_field a, b;
    size_t index = 0;
    for (; purelin_model_field(expected, index, &b); index++) {
        assert_true(purelin_model_field(actual, index, &a));
        assert_string_equal(a.name, b.name);
        assert_memory_equal(a.shape, b.shape, sizeof a.shape);
        size_t cells = 1;
        for (size_t d = 0; d < a.dimensions; d++)
            cells *= a.shape[d];
        if (a.texts)
            assert_same_strings(a.texts, b.texts, cells);
        else
            assert_memory_equal(a.numbers, b.numbers, cells * sizeof(double));
    }
    assert_false(purelin_model_field(actual, index, &a));
}
