/* The vector loops of conjugate gradients. simd.h includes this once for float and once for double.
   Each array is a block of right-hand sides, with one row of BLOCK_BYTES for each node. */

#define PARTS ((int)(BLOCK_BYTES / sizeof(VECTOR)))
#define EACH_PART UNROLL for (int v = 0; v < PARTS; v++)

/* The larger of a and the absolute value of b, lane by lane. */
INLINE VECTOR NAME(larger)(VECTOR a, VECTOR b) {
#if defined(HAS_VECTORS) && defined(__AVX512F__)
    return X86(_mm512_max)(a, X86(_mm512_max)(b, -b));
#elif defined(HAS_VECTORS) && defined(__AVX2__)
    return X86(_mm256_max)(a, X86(_mm256_max)(b, -b));
#elif defined(HAS_VECTORS)
    for (int lane = 0; lane < LANES; lane++) {
        REAL size = b[lane] < 0 ? -b[lane] : b[lane];
        a[lane] = size > a[lane] ? size : a[lane];
    }
    return a;
#else
    b = b < 0 ? -b : b;
    return b > a ? b : a;
#endif
}

INLINE void NAME(add_entry)(const int32_t *nodes, const REAL *values, int64_t p, const REAL *block,
                            VECTOR *sum) {
    const VECTOR *row = (const VECTOR *)block + (ptrdiff_t)nodes[p] * PARTS;
    const REAL value = values ? values[p] : 1;
    EACH_PART sum[v] += value * row[v];
}

INLINE void NAME(prefetch_node)(const REAL *block, int32_t node) {
    UNROLL for (int line = 0; line < BLOCK_BYTES; line += 64)
        prefetch((const char *)block + (ptrdiff_t)node * BLOCK_BYTES + line);
}

/* For each user: sum the rows of `in` that one span of entries names, and at once subtract that sum
   from the rows of `out` that a second span names. A user is four positions in `spans`. Null values
   are all 1. The squares of the sums are added to `squares`. */
INLINE void NAME(subtract_users)(const int32_t *nodes, const REAL *values, int64_t n_entries,
                                 const int64_t *spans, ptrdiff_t n_users, const REAL *in, REAL *out,
                                 REAL *squares) {
    const VECTOR zero = {0};
    VECTOR total[PARTS], sum[PARTS];
    EACH_PART total[v] = ((VECTOR *)squares)[v];
    for (; n_users--; spans += 4) {
        const int64_t read_end = spans[1], write_end = spans[3];
        /* Rare items' rows have left the L2 cache, so they are fetched this many entries early. */
        const int64_t ahead = read_end + 24 <= n_entries && write_end + 24 <= n_entries ? 24 : 0;
        int64_t p = spans[0];
        EACH_PART sum[v] = zero;
        if (p != spans[2]) { /* A whole history: its rows are mostly at hand, its entries are not. */
            NAME(prefetch_node)(out, nodes[spans[2]]);
            for (; p + 4 <= read_end; p += 4) {
                prefetch(nodes + p + 512);
                UNROLL for (int k = 0; k < 4; k++) NAME(add_entry)(nodes, values, p + k, in, sum);
            }
        }
        for (; p < read_end; p++) {
            NAME(prefetch_node)(in, nodes[p + ahead]);
            NAME(add_entry)(nodes, values, p, in, sum);
        }
        EACH_PART total[v] += sum[v] * sum[v];
        for (p = spans[2]; p < write_end; p++) {
            VECTOR *row = (VECTOR *)out + (ptrdiff_t)nodes[p] * PARTS;
            const REAL value = values ? values[p] : 1;
            NAME(prefetch_node)(out, nodes[p + ahead]);
            EACH_PART row[v] -= value * sum[v];
        }
    }
    EACH_PART ((VECTOR *)squares)[v] = total[v];
}

/* The same, compiled apart for binary data. */
static void NAME(pass_users)(const int32_t *nodes, const REAL *values, int64_t n_entries,
                             const int64_t *spans, ptrdiff_t n_users, const REAL *in, REAL *out,
                             REAL *squares) {
    if (values)
        NAME(subtract_users)(nodes, values, n_entries, spans, n_users, in, out, squares);
    else
        NAME(subtract_users)(nodes, NULL, n_entries, spans, n_users, in, out, squares);
}

/* direction = residual * jacobi + kept * direction, and image = -shift * direction.
   `energy` becomes the sum of shift * direction². */
static void NAME(turn_direction)(ptrdiff_t n, const REAL *jacobi, const REAL *shift,
                                 const REAL *kept, const REAL *residual, REAL *direction,
                                 REAL *image, REAL *energy) {
    const VECTOR zero = {0};
    VECTOR share[PARTS], sum[PARTS];
    EACH_PART share[v] = ((const VECTOR *)kept)[v], sum[v] = zero;
    for (ptrdiff_t i = 0; i < n; i++) {
        const REAL inverse = jacobi[i], own = -shift[i];
        EACH_PART {
            const ptrdiff_t at = i * PARTS + v;
            VECTOR next = ((const VECTOR *)residual)[at] * inverse;
            next += share[v] * ((VECTOR *)direction)[at];
            ((VECTOR *)direction)[at] = next;
            ((VECTOR *)image)[at] = own * next;
            sum[v] -= own * next * next;
        }
    }
    EACH_PART ((VECTOR *)energy)[v] = sum[v];
}

/* solution += length * direction, and residual += length * image. For each column, `norm` becomes
   the sum of jacobi * residual², `error` the largest |residual| * bound, and `largest` the largest
   |solution|. */
static void NAME(take_step)(ptrdiff_t n, const REAL *jacobi, const REAL *bound, const REAL *length,
                            const REAL *direction, const REAL *image, REAL *solution,
                            REAL *residual, REAL *norm, REAL *error, REAL *largest) {
    const VECTOR zero = {0};
    VECTOR step[PARTS], sum[PARTS], worst[PARTS], top[PARTS];
    EACH_PART step[v] = ((const VECTOR *)length)[v], sum[v] = worst[v] = top[v] = zero;
    for (ptrdiff_t i = 0; i < n; i++) {
        const REAL inverse = jacobi[i], reach = bound[i];
        EACH_PART {
            const ptrdiff_t at = i * PARTS + v;
            VECTOR x = ((VECTOR *)solution)[at] + step[v] * ((const VECTOR *)direction)[at];
            VECTOR r = ((VECTOR *)residual)[at] + step[v] * ((const VECTOR *)image)[at];
            ((VECTOR *)solution)[at] = x, ((VECTOR *)residual)[at] = r;
            sum[v] += r * inverse * r;
            worst[v] = NAME(larger)(worst[v], r * reach);
            top[v] = NAME(larger)(top[v], x);
        }
    }
    EACH_PART {
        ((VECTOR *)norm)[v] = sum[v];
        ((VECTOR *)error)[v] = worst[v];
        ((VECTOR *)largest)[v] = top[v];
    }
}

#undef EACH_PART
#undef PARTS
