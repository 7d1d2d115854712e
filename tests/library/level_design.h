/* Rows of several factors, and the linear system of their levels. */
#pragma once

#include "linalg/levels/level_solver.h"
#include "support.h"

constexpr size_t MAX_FACTORS = 5;

typedef struct {
    uint32_t levels[MAX_FACTORS]; /* within each factor; build_system renumbers them as in G */
    double weight;
} design_row;

typedef struct {
    size_t factor_count, row_count;
    design_row *rows;
    double penalties[MAX_FACTORS];
    /* From build_system. */
    pl_arena arena;
    size_t level_count, level_counts[MAX_FACTORS];
    pl_level_system system;
} design;

/* Uniform below `count`. */
size_t draw_index(size_t count);
design make_design(size_t factor_count, size_t max_row_count);
/* A row of weight 1. */
design_row *add_row(design *problem, const size_t *levels);
#define ADD_ROW(problem, ...) add_row(problem, (size_t[MAX_FACTORS]){__VA_ARGS__})
/* Log-uniform, with this ratio between the greatest and the least. */
void draw_weights(design *problem, double ratio);
/* Drops the levels that no row has, and sums the rows into `system`. */
void build_system(design *problem, size_t threads);
/* One column's sum of a row's effects. */
pl_dd predict_row(const design *problem, size_t i, const double *effects, size_t width);
/* G effects, from the rows. */
double *multiply_rows(design *problem, const double *effects, size_t width);
/* The nullity of the rows' dummies, by Gaussian elimination on D'D modulo a large prime. */
size_t count_null_vectors(design *problem);
