# Times fixest for sparse_contenders.py. Prints "ready", then the shortest time and the weights.
#
#   Rscript fixest.R FILE ROWS INPUTS FACTORS THREADS WARM_UP_ROWS BUDGET_SECONDS
#
# FILE holds one column after another: the target and the inputs as doubles, the factors as int32.
arguments <- commandArgs(trailingOnly = TRUE)
settings <- as.list(as.numeric(arguments[-1]))
names(settings) <- c("n", "m", "factor_count", "threads", "warm_up_rows", "budget")
n <- settings$n

connection <- file(arguments[1], "rb")
y <- readBin(connection, "double", n)
x <- matrix(readBin(connection, "double", n * settings$m), n)
colnames(x) <- paste0("x", seq_len(settings$m))
factors <- replicate(settings$factor_count, readBin(connection, "integer", n), simplify = FALSE)
factors <- as.data.frame(factors, col.names = paste0("f", seq_along(factors)))
close(connection)

fit_weights <- function(y, x, factors) {
    fixest::feols.fit(y, x, factors, fixef.rm = "none", nthreads = settings$threads,
                      notes = FALSE, only.coef = TRUE)
}
get_time <- function() as.numeric(Sys.time())

rows <- seq_len(min(n, settings$warm_up_rows))
invisible(fit_weights(y[rows], x[rows, , drop = FALSE], factors[rows, , drop = FALSE] %% 7L))
cat("ready\n")
flush(stdout())

best <- Inf
deadline <- get_time() + settings$budget
repeat {
    start <- get_time()
    weights <- fit_weights(y, x, factors)
    best <- min(best, get_time() - start)
    if (get_time() + best > deadline) break
}
cat(sprintf("%.17g", c(best, weights)), "\n")
