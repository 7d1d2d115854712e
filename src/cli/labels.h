/* Detects a numeric target that looks like class labels. */
#pragma once

#include <stdatomic.h>

#include "purelin.h"

constexpr int MIN_LABEL = -1;
constexpr int LABEL_RANGE = 1024;

typedef struct {
    atomic_bool seen[LABEL_RANGE];
    atomic_bool has_other_value;
} label_detector;

/* A source_observer callback, whose context is a zeroed label_detector. */
void detect_labels(void *context, size_t worker, const purelin_chunk *chunk);
/* A target file often holds labels, so `from_target_file` relaxes the test. */
void print_label_note(const label_detector *detector, const purelin_model *model,
                      bool from_target_file);
