# Scores from a dense matrix: histories @ matrix * scale, with a scale per column.

cdef enum:
    STRIP_BYTES = 16384  # of each streamed row at a time, so that the sums stay in the L1 cache
    PACK_ROWS = 64
    USER_CHUNK = 64


def score_rows(
    histories, const real[:, ::1] matrix, const real[::1] scale, real[:, ::1] out, int n_threads
):
    """Fill `out` by streaming each history's rows. For a few users."""
    cdef csr x = borrow(histories)
    cdef size n = matrix.shape[1], task, u, j, left, width
    cdef size n_strips = n_threads * (1 + n * sizeof(real) // (STRIP_BYTES * n_threads))
    cdef size strip = (n // n_strips + 16) // 16 * 16
    cdef real* sums
    # Strip by strip, so that the rows which users share are still in the cache.
    for task in prange(n_strips * x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        u, left = task % x.n_rows, task // x.n_rows * strip
        width = min(strip, n - left)
        if width > 0:
            sums = &out[u, left]
            sum_rows(&matrix[0, left], n, width, &x, u, sums)
            for j in range(width):
                sums[j] = sums[j] * scale[left + j] + 0  # no negative zeros


cdef inline void pack(
    const real* matrix, size n, bint symmetric, const int32_t* columns, size count,
    const real* scale, size top, real* panel,
) noexcept nogil:
    """Copy PACK_ROWS rows of `count` scaled columns to the panel, and pad them with zeros."""
    cdef size width = panel_width(panel), bottom = min(top + PACK_ROWS, n), i, c
    cdef const real* source
    cdef real factor
    if count < width:
        memset(panel + top * width, 0, (bottom - top) * PANEL_BYTES)
    if symmetric:  # a column is also a row, which is contiguous
        for c in range(count):
            source, factor = matrix + columns[c] * n, scale[columns[c]]
            for i in range(top, bottom):
                panel[i * width + c] = source[i] * factor
    else:
        for i in range(top, bottom):
            for c in range(count):
                panel[i * width + c] = matrix[i * n + columns[c]] * scale[columns[c]]


cdef inline void score_chunk(
    const real* panel, const csr* x, size first, const int32_t* columns, size count,
    heaps* h, real* out, size stride,
) noexcept nogil:
    cdef real sums[MAX_WIDTH]
    cdef uint64_t hits, real_columns = <uint64_t>-1 >> (64 - count)
    cdef size u
    for u in range(first, min(first + USER_CHUNK, x.n_rows)):
        sum_panel(panel, x, u, sums)
        if h:
            hits = above(sums, h.bars[u]) & real_columns
            while hits:
                offer(h, u, columns[lowest_bit(hits)], sums[lowest_bit(hits)])
                hits &= hits - 1
        else:
            memcpy(out + u * stride + columns[0], sums, count * sizeof(real))


def score_panels(
    histories, const real[:, ::1] matrix, const real[::1] scale, bint symmetric,
    const int32_t[::1] columns, target, int n_threads,
):
    """Score `columns` for many users, a packed panel at a time.

    The target is a Selection, and the columns come in the tie order; or it is an array of
    scores, and they are consecutive.
    """
    cdef csr x = borrow(histories)
    cdef size n = matrix.shape[0], width = panel_width(&scale[0]), left = 0, count, top, first
    cdef uint8_t[::1] buffer = np.empty(n * PANEL_BYTES + 64, np.uint8)
    cdef real* panel = <real*>aligned(buffer)
    cdef real[:, ::1] scores
    cdef real* out = NULL
    cdef heaps* h = NULL
    if isinstance(target, Selection):
        h = &(<Selection>target).h
    else:
        scores = target
        out = &scores[0, 0]
    with nogil:
        while left < columns.shape[0]:
            count = min(width, columns.shape[0] - left)
            for top in prange(0, n, PACK_ROWS, schedule="static", num_threads=n_threads):
                pack(&matrix[0, 0], n, symmetric, &columns[left], count, &scale[0], top, panel)
            for first in prange(0, x.n_rows, USER_CHUNK, schedule="guided", num_threads=n_threads):
                score_chunk(panel, &x, first, &columns[left], count, h, out, n)
            left += width


def score_pairs(
    histories, const real[:, ::1] matrix, pairs, double[::1] out, size start, size stop,
    int n_threads,
):
    """out[p] = histories[u] @ matrix[j], for each entry p = (j, u) in rows start:stop of pairs."""
    cdef csr x = borrow(histories), m = borrow(pairs)
    cdef size j, p
    for j in prange(start, stop, nogil=True, schedule="guided", num_threads=n_threads):
        for p in range(m.indptr[j], m.indptr[j + 1]):
            out[p] = sparse_dot(&x, m.indices[p], &matrix[j, 0])


cdef inline double sparse_dot(const csr* x, size u, const real* dense) noexcept nogil:
    cdef size p = x.indptr[u], end = x.indptr[u + 1], c
    cdef double sums[4]
    memset(sums, 0, sizeof(sums))
    while p + 4 <= end:
        for c in range(4):
            sums[c] += value_at(x, p + c) * dense[x.indices[p + c]]
        p += 4
    for c in range(p, end):
        sums[0] += value_at(x, c) * dense[x.indices[c]]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])
