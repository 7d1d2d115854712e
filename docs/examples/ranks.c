/* Each rank makes some rows of y = 2 a - 3 b + 5, and all get the model of all the rows.
 *
 *     mpicc ranks.c $(pkg-config --cflags --libs purelin-mpi) -o ranks && mpirun -n 4 ./ranks */
#include <stdio.h>

#include <purelin_mpi.h>

enum { ROWS = 1000, INPUTS = 2 };

int main(int argc, char **argv)
{
    int provided = 0, rank = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    static double x[ROWS][INPUTS], y[ROWS];
    for (int i = 0; i < ROWS; i++) {
        x[i][0] = i;
        x[i][1] = rank; /* so no rank could find this weight alone */
        y[i] = 2 * x[i][0] - 3 * x[i][1] + 5;
    }
    purelin_data data = {.x = purelin_row_major(&x[0][0], ROWS, INPUTS),
                         .y = purelin_row_major(y, ROWS, 1)};

    purelin_model *model = NULL;
    purelin_error error;
    purelin_status status = purelin_mpi_fit(MPI_COMM_WORLD, &data, NULL, &model, &error);
    if (rank == 0 && status) {
        fprintf(stderr, "%s\n", error.message);
    } else if (rank == 0) {
        const purelin_report *report = purelin_model_report(model);
        printf("%zu rows: y = %g a %+g b %+g\n", report->rows, report->weights[0],
               report->weights[1], report->bias[0]);
    }
    purelin_model_free(model);
    MPI_Finalize();
    return status != PURELIN_OK;
}
