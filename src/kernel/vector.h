/* The SIMD vector of doubles and its operations: the only file with instruction-set intrinsics. */
#pragma once

#include "util/matrix.h"

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 8
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 4
#else
#define LANES 2
#endif

/* Inlined so that constant arguments unroll the loops and keep accumulators in registers. */
#ifdef PL_SANITIZED /* its checks on every inlined copy take minutes to compile */
#define ALWAYS_INLINE static inline
#else
#define ALWAYS_INLINE [[gnu::always_inline]] static inline
#endif
#define UNROLLED_FOR(...) _Pragma("GCC unroll 8") for (__VA_ARGS__)

typedef double vector __attribute__((vector_size(LANES * 8)));
typedef int64_t lane_mask __attribute__((vector_size(LANES * 8)));
typedef float float_vector __attribute__((vector_size(LANES * 8)));
typedef uint32_t float_bits __attribute__((vector_size(LANES * 8)));

#define SHUFFLE __builtin_shufflevector

ALWAYS_INLINE vector broadcast(double value)
{
    return value - (vector){};
}

ALWAYS_INLINE vector load(const void *address)
{
    vector value;
    memcpy(&value, address, sizeof value);
    return value;
}

ALWAYS_INLINE void store(void *address, vector value)
{
    memcpy(address, &value, sizeof value);
}

/* Prefetches base + bytes, which need not be a valid address. */
ALWAYS_INLINE void prefetch(const void *base, ptrdiff_t bytes)
{
    __builtin_prefetch(
        (const void *)((uintptr_t)base + (uintptr_t)bytes)); // NOLINT(performance-no-int-to-ptr)
}

/* All ones in the first `count` lanes. */
ALWAYS_INLINE lane_mask mask_first(size_t count)
{
    static const int64_t ramp[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return (lane_mask)load(ramp + 8 - count);
}

ALWAYS_INLINE vector keep_first(vector value, size_t count)
{
    return (vector)((lane_mask)value & mask_first(count));
}

/* `count` elements of any type, `stride` bytes apart; the other lanes are zero. The vector is
 * built in one expression, since inserting lane by lane forms a dependency chain. */
ALWAYS_INLINE vector gather(const char *address, ptrdiff_t stride, size_t count, purelin_type type)
{
    double elements[8] = {};
    UNROLLED_FOR (size_t lane = 0; lane < LANES; lane++)
        if (lane < count)
            elements[lane] = pl_load_double(address + (ptrdiff_t)lane * stride, type);
#if LANES == 8
    return (vector){elements[0], elements[1], elements[2], elements[3],
                    elements[4], elements[5], elements[6], elements[7]};
#elif LANES == 4
    return (vector){elements[0], elements[1], elements[2], elements[3]};
#else
    return (vector){elements[0], elements[1]};
#endif
}

/* The same, for adjacent elements. It touches no memory past them. */
ALWAYS_INLINE vector load_partial(const void *address, size_t count, purelin_type type)
{
    if (type == PURELIN_F64 && __builtin_constant_p(count) && count == LANES)
        return load(address);
#if LANES == 8
    __mmask8 mask = (__mmask8)((1U << count) - 1); // NOLINT(*BitwiseShift): count <= LANES
    if (type == PURELIN_F64)
        return _mm512_maskz_loadu_pd(mask, address);
    if (type == PURELIN_F32)
        return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(mask, address));
    if (type == PURELIN_F16)
        return _mm512_cvtps_pd(_mm256_maskz_cvtph_ps(mask, _mm_maskz_loadu_epi16(mask, address)));
#elif LANES == 4
    if (type == PURELIN_F64)
        return _mm256_maskload_pd(address, (__m256i)mask_first(count));
    if (type == PURELIN_F32)
        return _mm256_cvtps_pd(_mm_maskload_ps(
            address, _mm_cmpgt_epi32(_mm_set1_epi32((int)count), _mm_setr_epi32(0, 1, 2, 3))));
#endif
    return gather(address, (ptrdiff_t)pl_type_size(type), count, type);
}

ALWAYS_INLINE void store_partial(double *address, vector value, size_t count)
{
#if LANES == 8
    _mm512_mask_storeu_pd(address, (__mmask8)((1U << count) - 1), value);
#else
    UNROLLED_FOR (size_t lane = 0; lane < LANES; lane++)
        if (lane < count)
            address[lane] = value[lane];
#endif
}

/* a b + c, rounded once. */
ALWAYS_INLINE vector fma_vector(vector a, vector b, vector c)
{
#if LANES == 8
    return _mm512_fmadd_pd(a, b, c);
#elif LANES == 4
    return _mm256_fmadd_pd(a, b, c);
#else
    return (vector){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
#endif
}

/* a b + c, fused where the processor has FMA. */
ALWAYS_INLINE vector multiply_add(vector a, vector b, vector c)
{
#if LANES > 2 || defined(__aarch64__)
    return fma_vector(a, b, c);
#else
    return a * b + c;
#endif
}

/* A double-double in each lane. */
typedef struct {
    vector high, low;
} dd_vector;

ALWAYS_INLINE dd_vector two_sum(vector a, vector b)
{
    vector sum = a + b, b_part = sum - a;
    return (dd_vector){sum, (a - (sum - b_part)) + (b - b_part)};
}

/* Two vectors of doubles as one of floats. */
ALWAYS_INLINE float_vector convert_to_floats(vector first, vector second)
{
#if LANES == 8
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(first)),
                              _mm512_cvtpd_ps(second), 1);
#elif LANES == 4
    return _mm256_set_m128(_mm256_cvtpd_ps(second), _mm256_cvtpd_ps(first));
#else
    return (float_vector){(float)first[0], (float)first[1], (float)second[0], (float)second[1]};
#endif
}

/* a b + c, on the bits of floats. As assembly, because GCC spills a tile whose sums change type. */
ALWAYS_INLINE vector multiply_add_floats(vector a, vector b, vector c)
{
#if LANES > 2
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
#else
    return (vector)((float_vector)a * (float_vector)b + (float_vector)c);
#endif
}

/* Each 32-bit lane of a and b holds two bfloat16, whose two products are added to c. AVX-512 only.
 */
ALWAYS_INLINE vector dot_bfloat16([[maybe_unused]] vector a, [[maybe_unused]] vector b, vector c)
{
#if LANES == 8
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
#endif
    return c;
}

/* Likewise for two int16, whose products are added to an int32. The portable form is slower than
 * doubles. */
ALWAYS_INLINE vector dot_int16(vector a, vector b, vector c)
{
#if LANES > 2
    vector products;
    __asm__("vpmaddwd %2, %1, %0" : "=v"(products) : "v"(a), "v"(b));
    __asm__("vpaddd %1, %0, %0" : "+v"(c) : "v"(products));
    return c;
#else
    typedef int32_t integers __attribute__((vector_size(sizeof a)));
    integers low =
                 ((integers)((float_bits)a << 16) >> 16) * ((integers)((float_bits)b << 16) >> 16),
             high = ((integers)a >> 16) * ((integers)b >> 16);
    return (vector)((float_bits)c + (float_bits)low + (float_bits)high);
#endif
}

/* Exchanges each lane with the one `distance` away: 1, 2 or 4. */
ALWAYS_INLINE vector swap_lanes(vector a, [[maybe_unused]] int distance)
{
#if LANES == 8
    return distance == 1   ? SHUFFLE(a, a, 1, 0, 3, 2, 5, 4, 7, 6)
           : distance == 2 ? SHUFFLE(a, a, 2, 3, 0, 1, 6, 7, 4, 5)
                           : SHUFFLE(a, a, 4, 5, 6, 7, 0, 1, 2, 3);
#elif LANES == 4
    return distance == 1 ? SHUFFLE(a, a, 1, 0, 3, 2) : SHUFFLE(a, a, 2, 3, 0, 1);
#else
    return SHUFFLE(a, a, 1, 0);
#endif
}

/* The sum of the lanes, in every lane. */
ALWAYS_INLINE vector broadcast_sum(vector value)
{
    UNROLLED_FOR (int distance = LANES / 2; distance; distance /= 2)
        value += swap_lanes(value, distance);
    return value;
}

ALWAYS_INLINE double sum_lanes(vector value)
{
    UNROLLED_FOR (int distance = LANES / 2; distance; distance /= 2)
        value += swap_lanes(value, distance);
    return value[0];
}

/* In every group of 2 * distance lanes, exchanges the second half of *a with the first of *b. */
ALWAYS_INLINE void exchange_lanes(vector *a, vector *b, [[maybe_unused]] int distance)
{
    vector p = *a, q = *b;
#if LANES == 8
    *a = distance == 1   ? SHUFFLE(p, q, 0, 8, 2, 10, 4, 12, 6, 14)
         : distance == 2 ? SHUFFLE(p, q, 0, 1, 8, 9, 4, 5, 12, 13)
                         : SHUFFLE(p, q, 0, 1, 2, 3, 8, 9, 10, 11);
    *b = distance == 1   ? SHUFFLE(p, q, 1, 9, 3, 11, 5, 13, 7, 15)
         : distance == 2 ? SHUFFLE(p, q, 2, 3, 10, 11, 6, 7, 14, 15)
                         : SHUFFLE(p, q, 4, 5, 6, 7, 12, 13, 14, 15);
#elif LANES == 4
    *a = distance == 1 ? SHUFFLE(p, q, 0, 4, 2, 6) : SHUFFLE(p, q, 0, 1, 4, 5);
    *b = distance == 1 ? SHUFFLE(p, q, 1, 5, 3, 7) : SHUFFLE(p, q, 2, 3, 6, 7);
#else
    *a = SHUFFLE(p, q, 0, 2);
    *b = SHUFFLE(p, q, 1, 3);
#endif
}

/* The sum of each of four vectors' lanes, in fewer steps than one by one. */
ALWAYS_INLINE void sum_four(vector four[4], double sums[4])
{
    exchange_lanes(&four[0], &four[1], 1);
    exchange_lanes(&four[2], &four[3], 1);
    vector first = four[0] + four[1], second = four[2] + four[3];
#if LANES == 2
    store(sums, first);
    store(sums + 2, second);
#else
    exchange_lanes(&first, &second, 2);
    first += second;
    if (LANES == 8)
        first += swap_lanes(first, 4);
    memcpy(sums, &first, 4 * sizeof *sums);
#endif
}

/* Lane i of the result is the sum of vector i's lanes. */
ALWAYS_INLINE vector sum_each(vector sums[LANES])
{
    UNROLLED_FOR (int distance = 1; distance < LANES; distance *= 2) {
        UNROLLED_FOR (int i = 0; i < LANES; i += 2 * distance) {
            exchange_lanes(&sums[i], &sums[i + distance], distance);
            sums[i] += sums[i + distance];
        }
    }
    return sums[0];
}

ALWAYS_INLINE void transpose(vector block[LANES])
{
    UNROLLED_FOR (int distance = 1; distance < LANES; distance *= 2) {
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            if (!(i & distance))
                exchange_lanes(&block[i], &block[i + distance], distance);
    }
}

enum { BLOCK_LINES = LANES == 2 ? 2 : 4 };

/* Up to BLOCK_LINES adjacent elements, and with eight lanes `second_count` more from `second`. */
ALWAYS_INLINE vector load_lines(const char *first, size_t count,
                                [[maybe_unused]] const char *second,
                                [[maybe_unused]] size_t second_count, purelin_type type)
{
#if LANES == 8
    __mmask8 mask = (__mmask8)((1U << count) - 1),
             second_mask = (__mmask8)((1U << second_count) - 1);
    if (type == PURELIN_F64)
        return _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_maskz_loadu_pd(mask, first)),
                                  _mm256_maskz_loadu_pd(second_mask, second), 1);
    if (type == PURELIN_F32)
        return _mm512_cvtps_pd(_mm256_set_m128(_mm_maskz_loadu_ps(second_mask, second),
                                               _mm_maskz_loadu_ps(mask, first)));
    return SHUFFLE(load_partial(first, count, type), load_partial(second, second_count, type), 0, 1,
                   2, 3, 8, 9, 10, 11);
#else
    return load_partial(first, count, type);
#endif
}

/* Reads `lines` adjacent elements at each of `count` addresses, `stride` bytes apart, and
 * returns them transposed, as `lines` vectors. */
ALWAYS_INLINE void load_transposed(const char *address, ptrdiff_t stride, size_t lines,
                                   size_t count, purelin_type type, vector block[BLOCK_LINES])
{
    UNROLLED_FOR (size_t i = 0; i < BLOCK_LINES; i++) {
        bool has_second = i + BLOCK_LINES < count;
        block[i] =
            i < count ? load_lines(address + (ptrdiff_t)i * stride, lines,
                                   address + (ptrdiff_t)(has_second ? i + BLOCK_LINES : 0) * stride,
                                   has_second ? lines : 0, type)
                      : (vector){};
    }
    UNROLLED_FOR (int distance = 1; distance < BLOCK_LINES; distance *= 2) {
        UNROLLED_FOR (int i = 0; i < BLOCK_LINES; i++)
            if (!(i & distance))
                exchange_lanes(&block[i], &block[i + distance], distance);
    }
}
