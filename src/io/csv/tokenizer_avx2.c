/* Tokenizes text and parses its numbers on x86-64 with AVX2. */
#include "io/csv/tokenizer.h"

#ifndef __x86_64__

const pl_simd_tokenizer *pl_get_simd_tokenizer(void)
{
    return nullptr;
}

#else

#include <immintrin.h>
#include <math.h>

#define AVX2 __attribute__((target("avx2,bmi,bmi2,fma,lzcnt,popcnt,pclmul")))
#define AVX2_INLINE AVX2 __attribute__((always_inline)) inline

static AVX2_INLINE __m256i load_vector(const void *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
}

static AVX2_INLINE uint32_t compare_bytes(__m256i bytes, char byte)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte)));
}

/* ---- Rows and cells: 64 bytes at a time, as masks with a bit for each byte ---- */

constexpr size_t STRIDE = 64;

static AVX2_INLINE uint64_t match_byte(const char *bytes, char byte)
{
    return compare_bytes(load_vector(bytes), byte) |
           (uint64_t)compare_bytes(load_vector(bytes + 32), byte) << 32;
}

static AVX2_INLINE uint64_t match_delimiter(const char *bytes, char delimiter)
{
    return match_byte(bytes, delimiter) | (delimiter == BLANK_RUNS ? match_byte(bytes, '\t') : 0);
}

static AVX2_INLINE uint64_t match_boundary(const char *bytes, char delimiter)
{
    return match_delimiter(bytes, delimiter) | match_byte(bytes, '\n') | match_byte(bytes, '\r');
}

static AVX2_INLINE uint64_t match_line_ends(const char *bytes)
{
    uint64_t carriage_returns = match_byte(bytes, '\r');
    return match_byte(bytes, '\n') |
           (carriage_returns ? carriage_returns & ~match_byte(bytes + 1, '\n') : 0);
}

/* The bytes from each opening quote up to its closing one: a running parity of the quotes. */
static AVX2_INLINE uint64_t compute_quote_mask(uint64_t quotes, uint64_t previous_mask)
{
    __m128i parity = _mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)quotes), _mm_set1_epi8(-1), 0);
    return (uint64_t)_mm_cvtsi128_si64(parity) ^ -(previous_mask >> 63);
}

static AVX2_INLINE uint64_t compute_valid_mask(size_t offset, size_t size)
{
    return _bzhi_u64(UINT64_MAX, (unsigned)pl_min(size - offset, STRIDE));
}

static AVX2 pl_row_span scan_rows(purelin_string_view text, char delimiter)
{
    size_t lines = 0;
    size_t rows_end = 0;
    uint64_t quoted = 0;
    for (size_t offset = 0; offset < text.length; offset += STRIDE) {
        const char *bytes = text.text + offset;
        uint64_t valid = compute_valid_mask(offset, text.length);
        uint64_t ends = match_line_ends(bytes) & valid;
        uint64_t quotes = match_byte(bytes, '"') & valid;
        lines += (size_t)_mm_popcnt_u64(ends);
        if (quotes | quoted) {
            quoted = compute_quote_mask(quotes, quoted);
            uint64_t may_open = match_boundary(bytes - 1, delimiter) | match_byte(bytes - 1, '"');
            uint64_t may_close = match_boundary(bytes + 1, delimiter) | match_byte(bytes + 1, '"');
            if (quotes & ((quoted & ~may_open) | (~quoted & ~may_close)))
                return (pl_row_span){};
            ends &= ~quoted;
        }
        rows_end = pl_max(rows_end, (offset + STRIDE - _lzcnt_u64(ends)) & -(size_t)(ends != 0));
    }
    return (pl_row_span){rows_end, lines - pl_count_lines(pl_string_skip(text, rows_end)), true};
}

/* Writes `first` plus each set bit's index. It may write up to seven entries too many. */
static AVX2_INLINE void write_bit_indices(uint64_t bits, size_t first, uint32_t *list)
{
    constexpr size_t BATCH = 8;
    do {
#pragma GCC unroll 8
        for (size_t i = 0; i < BATCH; i++, bits = _blsr_u64(bits)) {
            uint32_t bit_offset = (uint32_t)(first + _tzcnt_u64(bits));
            __asm__("" : "+r"(bit_offset)); /* packing the batch into a vector is slower */
            list[i] = bit_offset;
        }
        list += BATCH;
    } while (bits);
}

static AVX2 bool split_cells(pl_grid *grid, const char *text, pl_row_span span, char delimiter)
{
    if (!pl_vector_reserve(&grid->first_cells, span.lines + 1, sizeof(uint32_t)) ||
        !pl_vector_reserve(&grid->offsets, span.size + STRIDE, sizeof(uint32_t)))
        return false;
    uint32_t *offsets = grid->offsets.data;
    uint32_t *first_cells = grid->first_cells.data;
    size_t cells = 0;
    size_t rows = 0;
    uint64_t quoted = 0;
    offsets[0] = first_cells[0] = 0;
    for (size_t offset = 0; offset < span.size; offset += STRIDE) {
        const char *bytes = text + offset;
        uint64_t quotes = match_byte(bytes, '"');
        if (quotes | quoted)
            quoted = compute_quote_mask(quotes, quoted);
        uint64_t unquoted = compute_valid_mask(offset, span.size) & ~quoted;
        uint64_t ends = match_line_ends(bytes) & unquoted;
        uint64_t separators = match_delimiter(bytes, delimiter) & unquoted;
        if (delimiter == BLANK_RUNS)
            separators &= ~match_boundary(bytes - 1, BLANK_RUNS);
        separators |= ends;
        write_bit_indices(separators, offset + 1, offsets + cells + 1);
        for (; ends; ends = _blsr_u64(ends))
            first_cells[++rows] =
                (uint32_t)(cells + (size_t)_mm_popcnt_u64(separators & _blsmsk_u64(ends)));
        cells += (size_t)_mm_popcnt_u64(separators);
    }
    grid->text = text;
    grid->delimiter = delimiter;
    grid->row_count = rows;
    return true;
}

/* ---- Numbers: first each cell's digits, from the 32 bytes that end where it does; then their
 * values, four at a time ---- */

constexpr size_t EXACT_POWERS = 22; /* a double holds every power of ten up to this one */
constexpr size_t LANES = 4;
constexpr size_t BATCH_CELLS = 128;

/* A number is its 32 digits, in groups of eight, over a signed power of ten: NaN for a fallback. */
typedef struct {
    __m128i digits[BATCH_CELLS];
    double divisors[BATCH_CELLS];
} number_batch;

static AVX2_INLINE __m256i make_suffix_mask(unsigned count)
{
    static const _Alignas(64) int64_t mask_table[8] = {0, 0, 0, 0, -1, -1, -1, -1};
    return load_vector((const char *)mask_table + count);
}

/* Reads digits with at most one decimal mark among them, and counts those after it. */
static AVX2_INLINE bool parse_digits(const char *start, const char *end, char decimal,
                                     __m128i *digits, unsigned *scale)
{
    size_t length = (size_t)(end - start);
    if (length - 1 >= 31)
        return false;
    const __m256i zero = _mm256_set1_epi8('0');
    __m256i bytes = load_vector(end - 32);
    __m256i non_digit_bytes =
        _mm256_adds_epu8(_mm256_xor_si256(bytes, zero), _mm256_set1_epi8(118));
    uint32_t non_digits = (uint32_t)_mm256_movemask_epi8(non_digit_bytes) & ~(UINT32_MAX >> length);
    unsigned count = (unsigned)length - (non_digits != 0);
    if ((non_digits & ~compare_bytes(bytes, decimal)) | _blsr_u32(non_digits) || count == 0)
        return false;
    /* Close the gap that the mark leaves, then join the digits in twos, fours and eights. */
    unsigned after_mark = _lzcnt_u32(non_digits);
    bytes = _mm256_blendv_epi8(load_vector(end - 33), bytes, make_suffix_mask(after_mark));
    __m256i ones = _mm256_and_si256(_mm256_xor_si256(bytes, zero), make_suffix_mask(count));
    __m256i twos = _mm256_maddubs_epi16(ones, _mm256_set1_epi16(10 | 1 << 8));
    __m256i fours = _mm256_madd_epi16(twos, _mm256_set1_epi32(100 | 1 << 16));
    __m128i packed =
        _mm_packus_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1));
    *digits = _mm_madd_epi16(packed, _mm_set1_epi32(10000 | 1 << 16));
    *scale = after_mark % 32;
    return true;
}

/* Reads digits that end in an exponent such as e-05. */
static AVX2_INLINE bool parse_scientific(const char *start, const char *end, char decimal,
                                         __m128i *digits, unsigned *scale)
{
    if (end - start < 5 || (end[-4] | 0x20) != 'e' || (end[-3] != '-' && end[-3] != '+') ||
        !pl_is_digit(end[-2]) || !pl_is_digit(end[-1]) ||
        !parse_digits(start, end - 4, decimal, digits, scale))
        return false;
    int sign = ',' - end[-3]; /* the comma lies between + and - */
    *scale -= (unsigned)(sign * (10 * (end[-2] - '0') + end[-1] - '0'));
    return true;
}

/* Returns the divisor. */
static AVX2_INLINE double parse_cell(const char *start, const char *end, char decimal,
                                     __m128i *digits)
{
    static const double powers[EXACT_POWERS + 1][2] = {
        {1e0, -1e0},   {1e1, -1e1},   {1e2, -1e2},   {1e3, -1e3},   {1e4, -1e4},   {1e5, -1e5},
        {1e6, -1e6},   {1e7, -1e7},   {1e8, -1e8},   {1e9, -1e9},   {1e10, -1e10}, {1e11, -1e11},
        {1e12, -1e12}, {1e13, -1e13}, {1e14, -1e14}, {1e15, -1e15}, {1e16, -1e16}, {1e17, -1e17},
        {1e18, -1e18}, {1e19, -1e19}, {1e20, -1e20}, {1e21, -1e21}, {1e22, -1e22}};
    if (__builtin_expect(*start <= '"' || end[-1] <= '"', 0)) {
        while (start < end && *start == ' ')
            start++;
        end -= start < end && end[-1] == '\r';
        bool quoted = end - start >= 2 && *start == '"' && end[-1] == '"';
        start += quoted;
        end -= quoted;
    }
    size_t negative = *start == '-';
    unsigned scale = 0;
    start += negative;
    bool is_number = __builtin_expect(parse_digits(start, end, decimal, digits, &scale), 1) ||
                     parse_scientific(start, end, decimal, digits, &scale);
    return __builtin_expect(is_number && scale <= EXACT_POWERS, 1) ? powers[scale][negative] : NAN;
}

/* Writes four values, and returns a mask of those that are correctly rounded. The digits make a sum
 * of two doubles exactly. Its quotient gets a correction from the remainder, and is accepted if an
 * error far beyond the correction's own would not change how the two round. */
static AVX2_INLINE unsigned round_lanes(const __m128i *digits, const double *divisors,
                                        double *values)
{
    __m128i upper[2] = {_mm_unpacklo_epi32(digits[0], digits[1]),
                        _mm_unpacklo_epi32(digits[2], digits[3])};
    __m128i lower[2] = {_mm_unpackhi_epi32(digits[0], digits[1]),
                        _mm_unpackhi_epi32(digits[2], digits[3])};
    const __m256d group = _mm256_set1_pd(1e8);
    __m256d first = _mm256_cvtepi32_pd(_mm_unpacklo_epi64(upper[0], upper[1]));
    __m256d second = _mm256_cvtepi32_pd(_mm_unpackhi_epi64(upper[0], upper[1]));
    __m256d third = _mm256_cvtepi32_pd(_mm_unpacklo_epi64(lower[0], lower[1]));
    __m256d fourth = _mm256_cvtepi32_pd(_mm_unpackhi_epi64(lower[0], lower[1]));
    __m256d leading = _mm256_fmadd_pd(_mm256_fmadd_pd(first, group, second), group, third);
    __m256d high = _mm256_fmadd_pd(leading, group, fourth);
    __m256d low = _mm256_fmsub_pd(leading, group, high) + fourth;

    __m256d divisor = _mm256_loadu_pd(divisors);
    __m256d quotient = high / divisor;
    __m256d correction = (_mm256_fnmadd_pd(quotient, divisor, high) + low) / divisor;
    __m256d above = _mm256_fmadd_pd(correction, _mm256_set1_pd(1 + 0x1p-40), quotient);
    __m256d below = _mm256_fmadd_pd(correction, _mm256_set1_pd(1 - 0x1p-40), quotient);
    _mm256_storeu_pd(values, above);
    /* `leading` is exact below 2^53. Larger values fall back too, to be checked for rounding. */
    __m256d size = _mm256_max_pd(leading, _mm256_andnot_pd(_mm256_set1_pd(-0.0), above));
    return (unsigned)(_mm256_movemask_pd(_mm256_cmp_pd(above, below, _CMP_EQ_OQ)) &
                      _mm256_movemask_pd(_mm256_cmp_pd(size, _mm256_set1_pd(0x1p53), _CMP_LT_OQ)));
}

/* Returns the new end of `fallback`. */
static AVX2_INLINE uint32_t *round_batch(const number_batch *batch, size_t count, double *values,
                                         size_t first, uint32_t *fallback)
{
    for (size_t i = 0; i < count; i += LANES) {
        unsigned failed = ~round_lanes(batch->digits + i, batch->divisors + i, values + first + i);
        for (failed = _bzhi_u32(failed, (unsigned)pl_min(LANES, count - i)); failed;
             failed = _blsr_u32(failed))
            *fallback++ = (uint32_t)(first + i + _tzcnt_u32(failed));
    }
    return fallback;
}

static AVX2 size_t parse_numbers(const pl_grid *grid, const uint32_t *rows, size_t row_count,
                                 const uint32_t *cell_indices, size_t count, char decimal,
                                 double *values, uint32_t *fallback)
{
    number_batch batch = {};
    const char *text = grid->text;
    uint32_t *fallback_end = fallback;
    size_t value_count = 0;
    size_t batch_count = 0;
    for (size_t row = 0; row < row_count; row++) {
        const uint32_t *offsets = pl_get_offsets(grid, rows[row]);
        for (const uint32_t *cell_index = cell_indices; cell_index < cell_indices + count;
             cell_index++) {
            const uint32_t *cell = offsets + *cell_index;
            batch.divisors[batch_count] =
                parse_cell(text + cell[0], text + cell[1] - 1, decimal, &batch.digits[batch_count]);
            if (__builtin_expect(++batch_count < BATCH_CELLS, 1))
                continue;
            fallback_end = round_batch(&batch, BATCH_CELLS, values, value_count, fallback_end);
            value_count += batch_count;
            batch_count = 0;
        }
    }
    return (size_t)(round_batch(&batch, batch_count, values, value_count, fallback_end) - fallback);
}

const pl_simd_tokenizer *pl_get_simd_tokenizer(void)
{
    static const pl_simd_tokenizer tokenizer = {scan_rows, split_cells, parse_numbers};
    /* Every processor with these has the other instructions used here. */
    bool is_supported = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                        __builtin_cpu_supports("fma") && __builtin_cpu_supports("pclmul");
    return is_supported ? &tokenizer : nullptr;
}

#endif
