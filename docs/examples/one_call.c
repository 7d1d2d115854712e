/* Trains on an array in one call, and predicts. */
#include <stdio.h>

#include <purelin.h>

int main(void)
{
    const double x[] = {1, 2, 2, 1, 2, 3, 3, 1}; /* 4 rows of 2 inputs */
    const double y[] = {9, 8, 14, 10};           /* 2 x1 + 3 x2 + 1 */
    purelin_data data = {.x = purelin_row_major(x, 4, 2), .y = purelin_row_major(y, 4, 1)};
    purelin_data unseen = {.x = purelin_row_major((const double[]){10, 20}, 1, 2)};
    purelin_model *model = NULL;
    purelin_error error;
    double output = 0;
    bool failed = purelin_fit(&data, NULL, &model, &error) ||
                  purelin_predict(model, &unseen, NULL, &output, &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        const purelin_report *report = purelin_model_report(model);
        printf("y = %g x1 + %g x2 + %g\n", report->weights[0], report->weights[1], report->bias[0]);
        printf("at (10, 20): %g\n", output);
    }
    purelin_model_free(model);
    return failed;
}
