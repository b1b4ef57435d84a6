# Scores from a dense matrix: histories @ matrix * scale, with a scale per column.

cdef enum:
    STRIP = 4096  # columns streamed at a time, so that the sums stay in the L1 cache


def score_rows(histories, matrix, scale, out, int n_threads):
    """Fill `out` by streaming each history's rows. For a few users."""
    cdef csr x = borrow(histories)
    cdef size n = len(scale), itemsize = matrix.itemsize
    cdef void* weights = address(matrix, itemsize)
    cdef void* factors = address(scale, itemsize)
    cdef void* scores = address(out, itemsize)
    with nogil:
        if itemsize == 4:
            stream(&x, <float*>weights, <float*>factors, n, <float*>scores, n_threads)
        else:
            stream(&x, <double*>weights, <double*>factors, n, <double*>scores, n_threads)


cdef void stream(
    const csr* x, const real* matrix, const real* scale, size n, real* out, int n_threads
) noexcept nogil:
    cdef size n_strips = n_threads * (1 + n // ((STRIP - 16) * n_threads))
    cdef size strip = (n // n_strips + 16) // 16 * 16, task, left, u
    # Strip by strip, so that the rows which users share are still in the cache; but row by row
    # where each has one item, and so reads a row of its own.
    cdef size run = x.n_rows if x.indptr[x.n_rows] > x.n_rows else 1
    for task in prange(n_strips * x.n_rows, schedule="guided", num_threads=n_threads):
        left = task // run % n_strips * strip
        u = task // (run * n_strips) + task % run
        if left < n:
            stream_strip(x, u, matrix, scale, n, left, min(strip, n - left), out)


cdef void stream_strip(
    const csr* x, size u, const real* matrix, const real* scale, size n, size left, size width,
    real* out,
) noexcept nogil:
    cdef real buffer[STRIP + 16]
    cdef real* sums = <real*>aligned(buffer)
    cdef size j, p = x.indptr[u]
    cdef real value
    matrix, scale, out = matrix + left, scale + left, out + u * n + left
    # Adding 0 keeps a weight of 0 from showing as -0.
    if x.indptr[u + 1] == p + 1:
        value, matrix = <real>value_at(x, p), matrix + x.indices[p] * n
        for j in range(width):
            out[j] = value * (matrix[j] * scale[j]) + 0
    else:
        sum_rows(matrix, scale, n, width, x, u, sums)
        for j in range(width):
            out[j] = sums[j] + 0


def score_pairs(
    histories, const real[:, ::1] matrix, const int32_t[::1] sources, pairs, double[::1] out,
    size start, size stop, int n_threads,
):
    """out[p] = histories[u] @ matrix[sources[j]], for each p = (j, u) in pairs[start:stop]."""
    cdef csr x = borrow(histories), m = borrow(pairs)
    cdef size j, p
    for j in prange(start, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
        for p in range(m.indptr[j], m.indptr[j + 1]):
            out[p] = sparse_dot(&x, m.indices[p], &matrix[sources[j], 0])


def score_pairs_by_user(histories, matrix, pairs, out, int n_threads):
    """out[p] = histories[u] @ matrix[j], for each p = (u, j) in pairs. For a few of them."""
    cdef csr x = borrow(histories), m = borrow(pairs)
    cdef size u, p, n = len(matrix), itemsize = matrix.itemsize
    cdef void* weights = address(matrix, itemsize)
    cdef double* sums = <double*>address(out, 8)
    for u in prange(m.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        for p in range(m.indptr[u], m.indptr[u + 1]):
            if itemsize == 4:
                sums[p] = sparse_dot(&x, u, <float*>weights + m.indices[p] * n)
            else:
                sums[p] = sparse_dot(&x, u, <double*>weights + m.indices[p] * n)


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
