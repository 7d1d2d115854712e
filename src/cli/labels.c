#include "cli/labels.h"

#include <math.h>

#include "cli/messages.h"
#include "cli/source_observer.h"

constexpr int MAX_LABELS = 32;        /* covers digits and letters */
constexpr int MIN_ROWS_PER_LABEL = 3; /* values that rarely repeat are measurements */
constexpr int SAMPLED_ROWS = 512;     /* per chunk: reading every row would slow a narrow fit */

void detect_labels(void *context, size_t, const purelin_chunk *chunk)
{
    label_detector *detector = context;
    const purelin_matrix *y = get_targets(&chunk->data);
    size_t step = y->rows / SAMPLED_ROWS | 1; /* odd, as labels often alternate */
    for (size_t row = 0; row < y->rows && !detector->has_other_value; row += step) {
        double index = y->columns == 1 ? get_cell(y, row, 0) - MIN_LABEL : -1;
        if (isnan(index))
            continue;
        if (index < 0 || index >= LABEL_RANGE || index != (double)(size_t)index)
            detector->has_other_value = true;
        else if (!detector->seen[(size_t)index])
            detector->seen[(size_t)index] = true;
    }
}

void print_label_note(const label_detector *detector, const purelin_model *model,
                      bool from_target_file)
{
    const purelin_report *report = purelin_model_report(model);
    if (detector->has_other_value || report->class_count)
        return;
    int count = 0, min = 0, max = 0;
    for (int index = 0; index < LABEL_RANGE; index++) {
        if (!detector->seen[index])
            continue;
        max = index + MIN_LABEL;
        min = count++ ? min : max;
    }
    if (count < 2 || count > MAX_LABELS || report->rows < (size_t)count * MIN_ROWS_PER_LABEL)
        return;
    /* Grades and counts are common in tables, so only the usual class codes get a note. */
    bool is_consecutive = min <= 1 && max - min + 1 == count;
    if (from_target_file || is_consecutive || (min == -1 && max == 1))
        print_note("the target '%s' looks like labels (a few integers, %d to %d), but was "
                   "fitted by regression; for a classifier, add --classify",
                   report->outputs[0], min, max);
}
