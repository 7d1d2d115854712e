/* The linear system of several factors. Each problem is a list of rows, and its right-hand sides
 * are the level sums of targets that some effects fit exactly. So the solution must reproduce the
 * targets on every row. Ranks come from the structure of each design. */
#include "level_design.h"

constexpr size_t WIDTH = 8;

/* Column c of a' rhs. */
static pl_dd multiply_columns(const design *problem, const double *a, const double *rhs, size_t c)
{
    pl_dd sum = {};
    for (size_t j = 0; j < problem->level_count; j++) {
        pl_dd value = {rhs[2 * j * WIDTH + c], rhs[(2 * j + 1) * WIDTH + c]};
        sum = pl_dd_add(sum, pl_dd_multiply(pl_dd_of(a[j * WIDTH + c]), value));
    }
    return sum;
}

static void check_solution(design *problem, const double *expected, const double *original_rhs,
                           const pl_level_rhs *rhs, const double *errors)
{
    for (size_t c = 0; c < WIDTH; c++) {
        pl_dd energy = multiply_columns(problem, expected, original_rhs, c);
        double norm = sqrt(energy.high), square_error = 0;
        for (size_t i = 0; i < problem->row_count; i++) {
            double difference = pl_dd_subtract(predict_row(problem, i, rhs->solution + c, WIDTH),
                                               predict_row(problem, i, expected + c, WIDTH))
                                    .high;
            square_error += problem->rows[i].weight * difference * difference;
        }
        for (size_t f = 0, level = 0; f < problem->factor_count; f++)
            for (size_t j = 0; j < problem->level_counts[f]; j++, level++)
                square_error +=
                    problem->penalties[f] *
                    pow(rhs->solution[level * WIDTH + c] - expected[level * WIDTH + c], 2);
        assert_close(errors[c], 0, 2e-15 * norm);
        assert_close(sqrt(square_error), 0, 2 * errors[c] + 1e-25 * norm);
        pl_dd estimate = multiply_columns(problem, rhs->solution, rhs->rhs, c);
        assert_close(pl_dd_subtract(estimate, energy).high, 0, 1e-27 * energy.high);
    }
}

static pl_level_solver *make_solver(const design *problem)
{
    pl_level_solver *solver = nullptr;
    purelin_error error = {};
    if (pl_level_solver_new(&problem->system, &solver, &error))
        fail_msg("%s", error.message);
    return solver;
}

/* Solves without a guess and with one, and returns the least eigenvalue. */
static double check_solves(design *problem, pl_level_solver *solver, const double *expected)
{
    size_t count = problem->level_count * WIDTH;
    const double *original_rhs = multiply_rows(problem, expected, WIDTH);
    double errors[WIDTH], min_eigenvalue = 0;
    pl_level_rhs rhs = {WIDTH, nullptr, pl_arena_doubles(&problem->arena, count, 1)};
    for (int has_guess = 0; has_guess < 2; has_guess++) {
        for (size_t at = 0; at < count; at++)
            rhs.solution[at] = has_guess ? rhs.solution[at] * (1 + 1e-9 * random_number()) : NAN;
        rhs.rhs = pl_arena_memdup(&problem->arena, original_rhs, 2 * count, sizeof(double));
        purelin_error error = {};
        if (pl_solve_levels(solver, &rhs, has_guess, errors, &min_eigenvalue, &error))
            fail_msg("%s", error.message);
        check_solution(problem, expected, original_rhs, &rhs, errors);
    }
    return min_eigenvalue;
}

constexpr size_t NULL_COUNT_BY_ELIMINATION = SIZE_MAX;

/* Checks the rank and the solves, frees the design, and returns the least eigenvalue. */
static double check_design(design *problem, size_t expected_null_count)
{
    static size_t call_count;
    build_system(problem, 1 + call_count++ % 3);
    if (expected_null_count == NULL_COUNT_BY_ELIMINATION)
        expected_null_count = count_null_vectors(problem);
    pl_level_solver *solver = make_solver(problem);
    size_t level_count = problem->level_count;
    assert_int_equal(level_count - pl_get_level_rank(solver), expected_null_count);
    double *expected = pl_arena_zeros(&problem->arena, level_count, WIDTH);
    for (size_t at = 0; at < level_count * WIDTH; at++)
        expected[at] = at % WIDTH == WIDTH - 1 ? 0 : random_number() * pow(1e9, at % WIDTH % 3);
    double min_eigenvalue = check_solves(problem, solver, expected);
    pl_level_solver_free(solver);
    pl_arena_free(&problem->arena);
    return min_eigenvalue;
}

/* ---- Designs ---- */

/* Persons with `degree` rows each, at random firms, in consecutive years. */
static void add_random_panel(design *problem, size_t first_person, size_t person_count,
                             size_t first_firm, size_t firm_count, size_t degree)
{
    for (size_t i = 0; i < person_count * degree; i++)
        ADD_ROW(problem, first_person + i / degree, first_firm + draw_index(firm_count),
                i % degree);
}

/* A path from `anchor` through new firms. */
static void add_chain(design *problem, size_t first_person, size_t first_firm, size_t length,
                      size_t anchor)
{
    for (size_t i = 0; i < length; i++) {
        ADD_ROW(problem, first_person + i, i ? first_firm + i - 1 : anchor);
        ADD_ROW(problem, first_person + i, first_firm + i);
    }
}

TEST(one_factor_is_a_division)
{
    design problem = make_design(1, 500);
    for (size_t i = 0; i < 500; i++)
        ADD_ROW(&problem, draw_index(100));
    draw_weights(&problem, 1e30);
    assert_close(check_design(&problem, 0), 1, 0);
}

/* The normalized Laplacian of a path of n vertices has the eigenvalues 1 - cos(k pi / (n - 1)). */
TEST(a_chain_has_the_least_eigenvalue_of_a_path)
{
    for (size_t length = 2; length < 30'000; length *= 11) {
        design problem = make_design(2, 2 * length);
        add_chain(&problem, 0, 1, length, 0);
        double expected = 1 - cos(M_PI / (double)(2 * length));
        assert_close(check_design(&problem, 1) / expected, 1, 0.1);
    }
}

TEST(each_component_has_one_null_vector_at_any_weights)
{
    for (int digits = 0; digits <= 16; digits += 8) {
        design problem = make_design(2, 20'000);
        for (size_t component = 0; component < 1000; component++)
            add_chain(&problem, 10 * component, 10 * component + 1, 1 + component % 9,
                      10 * component);
        draw_weights(&problem, pow(10, digits));
        check_design(&problem, 1000);
    }
}

TEST(random_links_are_solved_with_and_without_chains)
{
    for (size_t length = 0; length <= 1000; length += 1000)
        for (size_t degree = 2; degree <= 10; degree += 8) {
            design problem = make_design(2, 90'000);
            add_random_panel(&problem, 0, 4000, 0, 500, degree);
            add_random_panel(&problem, 4000, 4000, 500, 500, degree);
            add_chain(&problem, 8000, 1000, length, 0);
            draw_weights(&problem, 100);
            check_design(&problem, 2);
        }
}

TEST(a_grid_is_connected)
{
    constexpr size_t SIDE = 100;
    design problem = make_design(2, 4 * SIDE * SIDE);
    for (size_t j = 0; j < SIDE * SIDE; j++) {
        ADD_ROW(&problem, 2 * j, j);
        ADD_ROW(&problem, 2 * j, j % SIDE ? j - 1 : j);
        ADD_ROW(&problem, 2 * j + 1, j);
        ADD_ROW(&problem, 2 * j + 1, j >= SIDE ? j - SIDE : j);
    }
    check_design(&problem, 1);
}

/* Row i has person i / 10, firm i mod F and year i mod 10. Firm and year then have gcd(F, 10)
 * components. If F is a multiple of 10, so do person and firm have F / 10. */
TEST(firms_that_cycle_determine_part_of_the_year)
{
    static const size_t cases[][2] = {{437, 2}, {434, 3}, {435, 6}, {430, 53}};
    for (size_t k = 0; k < COUNT(cases); k++) {
        design problem = make_design(3, 20'000);
        for (size_t i = 0; i < 20'000; i++)
            ADD_ROW(&problem, i / 10, i % cases[k][0], i % 10);
        draw_weights(&problem, k % 2 ? 1e12 : 1);
        check_design(&problem, cases[k][1]);
    }
}

/* Age is year less cohort, which adds a linear null vector to the constant ones. */
TEST(age_year_and_cohort_are_dependent)
{
    for (size_t firm_count = 20; firm_count <= 2000; firm_count *= 10)
        for (size_t degree = 3; degree <= 9; degree += 6) {
            design problem = make_design(4, 60'000);
            for (size_t i = 0; i < 60'000; i++) {
                size_t person = i / degree, year = draw_index(10);
                ADD_ROW(&problem, person, draw_index(firm_count), person % 30 + year, year);
            }
            draw_weights(&problem, firm_count == 20 ? 1e12 : 10);
            check_design(&problem, 4);
        }
}

/* Firms determine industries, and persons determine regions: neither adds to the rank. */
TEST(nested_factors_add_nothing_to_the_rank)
{
    for (size_t firm_count = 100; firm_count <= 1000; firm_count *= 10) {
        design problem = make_design(5, 30'000);
        for (size_t i = 0; i < 30'000; i++) {
            size_t firm = draw_index(firm_count);
            ADD_ROW(&problem, i / 10, firm, firm % 50, i / 10 % 20, i % 10);
        }
        check_design(&problem, 2 + 50 + 20);
    }
}

TEST(penalties_remove_null_vectors)
{
    for (size_t firm_count = 10; firm_count <= 1000; firm_count *= 100)
        for (size_t unpenalized_count = 0; unpenalized_count <= 3; unpenalized_count++) {
            /* The last factor has one level, as a bias does. */
            design problem = make_design(4, 30'000);
            add_random_panel(&problem, 0, 3000, 0, firm_count, 10);
            for (size_t f = 0; f < 4 - unpenalized_count; f++)
                problem.penalties[f] = 0.01;
            check_design(&problem, pl_max(unpenalized_count, 1) - 1);
        }
}

/* The penalties alone decide how the factors share a constant. */
TEST(tiny_penalties_are_solved_by_iteration)
{
    for (int digits = 0; digits <= 12; digits += 6)
        for (size_t degree = 3; degree <= 9; degree += 6) {
            design problem = make_design(4, 30'000);
            add_random_panel(&problem, 0, 3000, 0, 700, degree);
            for (size_t f = 0; f < 3; f++)
                problem.penalties[f] = pow(10, -digits);
            check_design(&problem, 0);
        }
}

TEST(sparse_designs_have_the_rank_of_exact_elimination)
{
    for (size_t trial = 0; trial < 300; trial++) {
        size_t row_count = 1 + draw_index(trial ? 80 : 600), counts[MAX_FACTORS];
        design problem = make_design(2 + (trial + 3) % 4, row_count);
        for (size_t f = 0; f < MAX_FACTORS; f++)
            counts[f] = 1 + draw_index(f ? counts[f - 1] : row_count);
        for (size_t i = 0; i < row_count; i++) {
            design_row *row = ADD_ROW(&problem, 0);
            for (size_t f = 0; f < MAX_FACTORS; f++)
                row->levels[f] = (uint32_t)draw_index(counts[f]);
        }
        draw_weights(&problem, pow(1e8, (double)(trial % 3)));
        double scale = pow(1e100, (double)(trial % 5) / 2 - 1);
        for (size_t i = 0; i < row_count; i++)
            problem.rows[i].weight *= scale;
        check_design(&problem, NULL_COUNT_BY_ELIMINATION);
    }
}

/* Two panels of random links that share their years, and one row that joins them. */
TEST(a_row_of_tiny_weight_connects_two_components)
{
    for (size_t factor_count = 2; factor_count <= 3; factor_count++)
        for (int digits = 6; digits <= 14; digits += 8) {
            design problem = make_design(factor_count, 20'001);
            add_random_panel(&problem, 0, 1000, 0, 250, 10);
            add_random_panel(&problem, 1000, 1000, 250, 250, 10);
            ADD_ROW(&problem, 0, 250)->weight = pow(10, -digits);
            check_design(&problem, factor_count - 1);
        }
}

/* Level sums that should be 0 are only rounding error, which need not lie in the range of G. */
TEST(right_hand_sides_of_rounding_error_have_tiny_solutions)
{
    for (size_t firm_count = 10; firm_count <= 1000; firm_count *= 100) {
        design problem = make_design(3, 30'000);
        add_random_panel(&problem, 0, 3000, 0, firm_count, 10);
        build_system(&problem, 1);
        size_t count = problem.level_count * WIDTH;
        pl_level_rhs rhs = {WIDTH, pl_arena_zeros(&problem.arena, count, 2),
                            pl_arena_zeros(&problem.arena, count, 1)};
        for (size_t at = 0; at < count; at++)
            rhs.rhs[at / WIDTH * WIDTH + at] = 1e-30 * random_number();
        pl_level_solver *solver = make_solver(&problem);
        double errors[WIDTH], min_eigenvalue = 0;
        assert_int_equal(pl_solve_levels(solver, &rhs, false, errors, &min_eigenvalue, nullptr),
                         PURELIN_OK);
        for (size_t at = 0; at < count; at++)
            assert_close(rhs.solution[at], 0, 1e-28);
        pl_level_solver_free(solver);
        pl_arena_free(&problem.arena);
    }
}

/* Row weights that are inverse variances: the lightest levels have the largest effects. */
TEST(huge_effects_of_light_levels_take_no_digits_from_the_others)
{
    constexpr size_t LENGTH = 50;
    for (size_t light_row = 0; light_row < 2 * LENGTH; light_row += 2 * LENGTH - 1) {
        design problem = make_design(2, 2 * LENGTH);
        add_chain(&problem, 0, 1, LENGTH, 0);
        problem.rows[light_row].weight = 1e-18;
        build_system(&problem, 1);
        double *expected = pl_arena_zeros(&problem.arena, problem.level_count, WIDTH);
        for (size_t at = 0; at < problem.level_count * WIDTH; at++)
            expected[at] =
                random_number() * (at / WIDTH == problem.rows[light_row].levels[1] ? 1e9 : 1);
        pl_level_solver *solver = make_solver(&problem);
        check_solves(&problem, solver, expected);
        pl_level_solver_free(solver);
        pl_arena_free(&problem.arena);
    }
}

static bool cancel_call(void *, size_t, size_t)
{
    return false;
}

TEST(a_cancelled_call_gives_no_solver)
{
    for (size_t firm_count = 10; firm_count <= 1000; firm_count *= 100) {
        design problem = make_design(3, 30'000);
        add_random_panel(&problem, 0, 3000, 0, firm_count, 10);
        build_system(&problem, 2);
        pl_progress progress;
        pl_progress_init(&progress, OPTIONS(.progress = cancel_call));
        problem.system.progress = &progress;
        pl_level_solver *solver = nullptr;
        assert_int_equal(pl_level_solver_new(&problem.system, &solver, nullptr), PURELIN_CANCELLED);
        assert_null(solver);
        pl_arena_free(&problem.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_factor_is_a_division),
        cmocka_unit_test(a_chain_has_the_least_eigenvalue_of_a_path),
        cmocka_unit_test(each_component_has_one_null_vector_at_any_weights),
        cmocka_unit_test(random_links_are_solved_with_and_without_chains),
        cmocka_unit_test(a_grid_is_connected),
        cmocka_unit_test(firms_that_cycle_determine_part_of_the_year),
        cmocka_unit_test(age_year_and_cohort_are_dependent),
        cmocka_unit_test(nested_factors_add_nothing_to_the_rank),
        cmocka_unit_test(penalties_remove_null_vectors),
        cmocka_unit_test(tiny_penalties_are_solved_by_iteration),
        cmocka_unit_test(sparse_designs_have_the_rank_of_exact_elimination),
        cmocka_unit_test(a_row_of_tiny_weight_connects_two_components),
        cmocka_unit_test(right_hand_sides_of_rounding_error_have_tiny_solutions),
        cmocka_unit_test(huge_effects_of_light_levels_take_no_digits_from_the_others),
        cmocka_unit_test(a_cancelled_call_gives_no_solver),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
