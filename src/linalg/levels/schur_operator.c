#include "linalg/levels/schur_operator.h"

#include "runtime/threads.h"
#include "util/norm.h"

/* An entry takes about as long as this many operations. */
constexpr double FLOPS_PER_ENTRY = 40;
PL_VECTORIZED static void invert_range(const void *context, size_t first, size_t end)
{
    const pl_schur_operator *schur = context;
    for (size_t i = first; i < end; i++) {
        pl_dd value = schur->system.diagonal[i];
        double high = 1 / value.high;
        schur->inverses[i] = (pl_dd){high, (fma(-high, value.high, 1) - high * value.low) * high};
    }
}

void pl_init_schur_operator(pl_schur_operator *schur, const pl_level_system *system,
                            pl_arena *arena)
{
    size_t factor_count = system->factor_count, eliminated_count = system->level_counts[0];
    *schur = (pl_schur_operator){
        .system = *system,
        .eliminated_count = eliminated_count,
        .starts = pl_arena_calloc(arena, factor_count + 1, sizeof(size_t)),
        .diagonal = system->diagonal + eliminated_count,
        .inverses = (pl_dd *)pl_arena_doubles(arena, eliminated_count, 2),
    };
    if (arena->failed)
        return;
    for (size_t g = 1; g < factor_count; g++) {
        schur->starts[g + 1] = schur->size += system->level_counts[g];
        for (size_t f = 0; f < g; f++)
            schur->entry_count += pl_count_nonzeros(pl_get_level_table(schur, f, g)->weights);
    }
    /* The threads' panels together have no more rows than the tables have entries. */
    schur->threads = pl_threads_for(
        FLOPS_PER_ENTRY * (double)(schur->entry_count + eliminated_count),
        pl_clamp(schur->entry_count / pl_max(schur->size, 1), 1, pl_max(system->threads, 1)));
    pl_parallel_for(invert_range, schur, eliminated_count, 0, schur->threads);
}

bool pl_reserve_schur_width(pl_schur_operator *schur, size_t width)
{
    constexpr size_t PAGE_DOUBLES = 512; /* prefetchers do not cross into another thread's page */
    size_t stride =
        pl_max((schur->size + 1) * PL_PLANES * width + PAGE_DOUBLES, schur->partial_stride);
    if (!pl_buffer_reserve(&schur->partial_sums, schur->threads, pl_round_up(stride, 8), 0))
        return false;
    schur->partial_stride = pl_round_up(stride, 8);
    return true;
}
