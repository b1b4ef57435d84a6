/* The innermost loops, on explicit vector types: compilers do not vectorise them reliably.
   The file includes itself to define each function for float (_f) and for double (_d). */
#ifndef REAL

#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

/* One row of a packed panel. Its sums must fit in the vector registers. */
#define PANEL_BYTES (VECTOR_BYTES == 16 ? 128 : 256)

/* One row of a block of right-hand sides in conjugate gradients. Half of it leaves the
   additions waiting for each other, and twice as much was no faster. */
#define BLOCK_BYTES 128

#if defined(__GNUC__) && !defined(EASE_NATIVE_NO_VECTORS)
#define HAS_VECTORS
#define UNROLL _Pragma("GCC unroll 16")
#define INLINE static inline __attribute__((always_inline))
#define prefetch(address) __builtin_prefetch(address)
#define lowest_bit(mask) __builtin_ctzll(mask)
#ifdef __SSE2__
#include <immintrin.h>
#endif
#else
#define UNROLL
#define INLINE static inline
#define prefetch(address) ((void)0)
INLINE int lowest_bit(uint64_t mask) {
    int bit = 0;
    while (!(mask >> bit & 1)) bit++;
    return bit;
}
#endif

INLINE void prefetch_row(const void *row) {
    UNROLL for (int line = 0; line < PANEL_BYTES; line += 64) prefetch((const char *)row + line);
}

/* Residuals decay into denormal numbers, which x86 processors handle a hundred times more slowly.
   This makes the calling thread treat them as 0, and returns the mode to restore. */
#if defined(__SSE2__) || defined(_M_X64)
#include <xmmintrin.h>
INLINE unsigned flush_denormals(void) {
    const unsigned mode = _mm_getcsr(), flush_results = 0x8000, flush_operands = 0x40;
    _mm_setcsr(mode | flush_results | flush_operands);
    return mode;
}
#define restore_denormals(mode) _mm_setcsr(mode)
#else
#define flush_denormals() 0u
#define restore_denormals(mode) ((void)(mode))
#endif

#define REAL float
#define INTEGER int32_t
#define NAME(name) name##_f
#define X86(name) name##_ps
#define X86_MASK(name) name##_ps_mask
#include "simd.h"

#define REAL double
#define INTEGER int64_t
#define NAME(name) name##_d
#define X86(name) name##_pd
#define X86_MASK(name) name##_pd_mask
#include "simd.h"

/* y[:8] += a * x[:8] */
INLINE void add_eight(double a, const double *x, double *y) {
    UNROLL for (int v = 0; v < (int)(8 * sizeof(double) / sizeof(vector_d)); v++)
        ((vector_d *)y)[v] += a * ((const vector_d *)x)[v];
}

/* ranks[p] = the entries with a higher score than entry p, or with the same and a lower place.
   The arrays have room for a multiple of eight. */
INLINE void count_better(double *scores, double *places, ptrdiff_t count, int32_t *ranks) {
    enum { LANES = sizeof(vector_d) / sizeof(double) };
    for (ptrdiff_t p = 0; p < count; p += LANES) {
#ifdef HAS_VECTORS
        int64_t __attribute__((vector_size(VECTOR_BYTES))) sum = {0};
        vector_d score = *(vector_d *)(scores + p), place = *(vector_d *)(places + p);
        for (ptrdiff_t q = 0; q < count; q++) /* true is -1 */
            sum -= (score < scores[q]) | ((score == scores[q]) & (place > places[q]));
        UNROLL for (int l = 0; l < LANES; l++) ranks[p + l] = (int32_t)sum[l];
#else
        ranks[p] = 0;
        for (ptrdiff_t q = 0; q < count; q++)
            ranks[p] += (scores[p] < scores[q]) | ((scores[p] == scores[q]) & (places[p] > places[q]));
#endif
    }
}

#else

#define VECTOR NAME(vector)
#ifdef HAS_VECTORS
typedef REAL VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(REAL)), may_alias));
#else
typedef REAL VECTOR;
#endif
#define LANES ((int)(sizeof(VECTOR) / sizeof(REAL)))
#define VECTORS ((int)(PANEL_BYTES / sizeof(VECTOR)))

/* Bit c says that scores[c] is above the bar or NaN, for one panel's width of scores. */
INLINE uint64_t NAME(above)(const REAL *scores, REAL bar) {
    uint64_t mask = 0;
    UNROLL for (int v = 0; v < VECTORS; v++) {
        const REAL *part = scores + v * LANES;
        uint64_t bits = 0;
#if defined(HAS_VECTORS) && defined(__AVX512F__)
        bits = X86_MASK(_mm512_cmp)(X86(_mm512_loadu)(part), X86(_mm512_set1)(bar), _CMP_NLE_UQ);
#elif defined(HAS_VECTORS) && defined(__AVX2__)
        bits = X86(_mm256_movemask)(
            X86(_mm256_cmp)(X86(_mm256_loadu)(part), X86(_mm256_set1)(bar), _CMP_NLE_UQ));
#elif defined(HAS_VECTORS) && defined(__SSE2__)
        bits = X86(_mm_movemask)(X86(_mm_cmpnle)(X86(_mm_loadu)(part), X86(_mm_set1)(bar)));
#else
        for (int lane = 0; lane < LANES; lane++) bits |= (uint64_t)!(part[lane] <= bar) << lane;
#endif
        mask |= bits << v * LANES;
    }
    return mask;
}

/* out = the sum of values[p] * panel[rows[p]], kept in registers. Null values are all 1.
   `rows` can be read `ahead` entries past the count, to fetch the rare rows early. */
INLINE void NAME(sum_panel)(const REAL *panel, const int32_t *rows, const double *values,
                            ptrdiff_t count, ptrdiff_t ahead, REAL *out) {
    const VECTOR *base = (const VECTOR *)panel, zero = {0};
    VECTOR sum[VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) sum[v] = zero;
    if (values)
        for (ptrdiff_t p = 0; p < count; p++) {
            const VECTOR *row = base + (ptrdiff_t)rows[p] * VECTORS;
            prefetch_row(base + (ptrdiff_t)rows[p + ahead] * VECTORS);
            REAL value = (REAL)values[p];
            UNROLL for (int v = 0; v < VECTORS; v++) sum[v] += value * row[v];
        }
    else
        for (ptrdiff_t p = 0; p < count; p++) {
            const VECTOR *row = base + (ptrdiff_t)rows[p] * VECTORS;
            prefetch_row(base + (ptrdiff_t)rows[p + ahead] * VECTORS);
            UNROLL for (int v = 0; v < VECTORS; v++) sum[v] += row[v];
        }
    UNROLL for (int v = 0; v < VECTORS; v++) ((VECTOR *)out)[v] = sum[v];
}

/* out[:width] += the sum of `count` scaled rows, read side by side. Each weight is scaled before it
   is added, as in a panel, so that a user gets the same bits, and ties, alone and in a batch. */
INLINE void NAME(add_rows)(const REAL *matrix, const REAL *scale, ptrdiff_t stride,
                           const int32_t *rows, const double *values, int count, ptrdiff_t width,
                           REAL *out) {
    const REAL *row[8];
    REAL value[8];
    ptrdiff_t j = 0;
    UNROLL for (int r = 0; r < count; r++) {
        row[r] = matrix + rows[r] * stride;
        value[r] = values ? (REAL)values[r] : 1;
    }
    for (; j + LANES <= width; j += LANES) {
        VECTOR sum = *(VECTOR *)(out + j), factor = *(const VECTOR *)(scale + j);
        UNROLL for (int r = 0; r < count; r++)
            sum += value[r] * (*(const VECTOR *)(row[r] + j) * factor);
        *(VECTOR *)(out + j) = sum;
    }
    for (; j < width; j++)
        for (int r = 0; r < count; r++) out[j] += value[r] * (row[r][j] * scale[j]);
}

/* As sum_panel, for rows of any width that stream from memory. */
static void NAME(sum_rows)(const REAL *matrix, const REAL *scale, ptrdiff_t stride,
                           const int32_t *rows, const double *values, ptrdiff_t count,
                           ptrdiff_t width, REAL *out) {
    ptrdiff_t p = 0;
    for (ptrdiff_t j = 0; j < width; j++) out[j] = 0;
    UNROLL for (int step = 8; step; step /= 2)
        for (; p + step <= count; p += step)
            NAME(add_rows)(matrix, scale, stride, rows + p, values ? values + p : NULL, step,
                           width, out);
}

#ifdef HAS_VECTORS
/* Interleaves the lanes of a and b, from lane `from` of each. */
INLINE VECTOR NAME(zip)(VECTOR a, VECTOR b, int from) {
#ifdef __clang__
    VECTOR zipped;
    UNROLL for (int l = 0; l < LANES; l++) zipped[l] = (l & 1 ? b : a)[from + l / 2];
    return zipped;
#else
    INTEGER __attribute__((vector_size(VECTOR_BYTES))) lanes = {0};
    UNROLL for (int l = 0; l < LANES; l++) lanes[l] = from + l / 2 + (l & 1) * LANES;
    return __builtin_shuffle(a, b, lanes);
#endif
}
#endif

/* out[i * stride + r] = rows[r][i] * scale[r], for r < count and i < length. Null scales are 1. */
static void NAME(turn)(const REAL *const *rows, const REAL *scale, ptrdiff_t count,
                       ptrdiff_t length, REAL *out, ptrdiff_t stride) {
    ptrdiff_t tiled_count = 0, tiled_length = 0;
#ifdef HAS_VECTORS
    tiled_count = count / LANES * LANES, tiled_length = length / LANES * LANES;
    for (ptrdiff_t r = 0; r < tiled_count; r += LANES)
        for (ptrdiff_t i = 0; i < tiled_length; i += LANES) {
            VECTOR tile[LANES], next[LANES];
            UNROLL for (int l = 0; l < LANES; l++) tile[l] = *(const VECTOR *)(rows[r + l] + i);
            UNROLL for (int round = 0; 1 << round < LANES; round++) {
                UNROLL for (int l = 0; l < LANES; l++)
                    next[l] = NAME(zip)(tile[l / 2], tile[(l + LANES) / 2], l % 2 * LANES / 2);
                UNROLL for (int l = 0; l < LANES; l++) tile[l] = next[l];
            }
            if (scale) UNROLL for (int l = 0; l < LANES; l++) tile[l] *= *(const VECTOR *)(scale + r);
            UNROLL for (int l = 0; l < LANES; l++) *(VECTOR *)(out + (i + l) * stride + r) = tile[l];
        }
#endif
    for (ptrdiff_t r = 0; r < count; r++)
        for (ptrdiff_t i = r < tiled_count ? tiled_length : 0; i < length; i++)
            out[i * stride + r] = scale ? rows[r][i] * scale[r] : rows[r][i];
}

#include "conjugate.h"

#undef VECTORS
#undef LANES
#undef VECTOR
#undef X86_MASK
#undef X86
#undef NAME
#undef INTEGER
#undef REAL
#endif
