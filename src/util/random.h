/* Repeatable pseudo-random numbers, for probing matrices. */
#pragma once

#include <math.h>
#include <stdint.h>

/* Uniform, with mean 0 and variance 1, by SplitMix64. */
static inline double pl_draw_probe_value(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return ((double)((bits ^ bits >> 31) >> 11) * 0x1p-52 - 1) * sqrt(3);
}
