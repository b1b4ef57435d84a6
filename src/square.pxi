# Passes over a dense square matrix.

cdef enum:
    TILE = 128
    TOGETHER = VECTOR_BYTES // 8  # rows whose sums over N_PROBES columns fill eight registers


def mirror(real[:, ::1] a, size start, size stop, int n_threads):
    """Copy rows start:stop of the lower triangle to the upper one, tile by tile."""
    cdef size top
    for top in prange(start, stop, TILE, nogil=True, schedule="dynamic", num_threads=n_threads):
        mirror_strip(&a[0, 0], a.shape[0], top, min(<size>TILE, stop - top))


cdef void mirror_strip(real* a, size n, size top, size height) noexcept nogil:
    cdef const real* rows[TILE]
    cdef size left = 0, i, j
    while left < top:
        for i in range(height):
            rows[i] = a + (top + i) * n + left
        turn(&rows[0], <real*>NULL, height, min(<size>TILE, top - left), a + left * n + top, n)
        left += TILE
    for i in range(top, top + height):
        for j in range(top, i):
            a[j * n + i] = a[i * n + j]


def spread(
    const real[:, ::1] a, const int32_t[::1] sources, real[:, ::1] out, size start, size stop,
    int n_threads,
):
    """out[i, j] = a[sources[i], sources[j]] for i in start:stop, or 0 where a source is -1.

    The sources of two neighbours are neighbours too, so runs of them are copied whole.
    """
    cdef const int64_t[::1] gaps = np.append(np.flatnonzero(np.less(sources, 0)), len(sources))
    cdef size i, g, left
    for i in prange(start, stop, nogil=True, schedule="static", num_threads=n_threads):
        if sources[i] < 0 or gaps.shape[0] > 1:
            memset(&out[i, 0], 0, out.shape[1] * sizeof(real))
        for g in range(gaps.shape[0] if sources[i] >= 0 else 0):
            left = gaps[g - 1] + 1 if g else 0
            if left < gaps[g]:
                memcpy(
                    &out[i, left], &a[sources[i], sources[left]], (gaps[g] - left) * sizeof(real)
                )


def symmetrize(real[:, ::1] a, double tolerance, size start, size stop, int n_threads):
    """Give rows start:stop of the lower triangle the mean of both triangles.

    Returns whether any pair differed, and whether any is not finite or is further apart than the
    tolerance, relative to the roots of its diagonal entries. Such a pair is left as it is.
    """
    cdef size top
    cdef int found = 0
    for top in prange(start, stop, TILE, nogil=True, schedule="dynamic", num_threads=n_threads):
        found |= symmetrize_strip(&a[0, 0], a.shape[0], top, min(top + TILE, stop), tolerance)
    return bool(found & 1), bool(found & 2)


cdef int symmetrize_strip(real* a, size n, size top, size bottom, double tolerance) noexcept nogil:
    cdef const real* rows[32]
    cdef real upper[32 * TILE]
    cdef real* lower
    cdef size left = 0, i, j, width
    cdef int found = 0, differs
    cdef double limit
    while left < bottom:
        width = min(32, bottom - left)
        for j in range(width):
            rows[j] = a + (left + j) * n + top
        turn(&rows[0], <real*>NULL, width, bottom - top, &upper[0], 32)
        for i in range(max(top, left), bottom):
            lower, differs = a + i * n + left, 0
            for j in range(width):
                differs |= lower[j] - upper[32 * (i - top) + j] != 0
            for j in range(min(width, i + 1 - left) if differs else 0):
                limit = sqrt(fabs(a[i * (n + 1)])) * sqrt(fabs(a[(left + j) * (n + 1)])) * tolerance
                if not fabs(lower[j] - upper[32 * (i - top) + j]) <= limit:
                    found |= 2
                elif lower[j] != upper[32 * (i - top) + j]:
                    lower[j], found = (lower[j] + upper[32 * (i - top) + j]) / 2, found | 1
        left += 32
    return found


def drop_positive(real[:, ::1] a, int n_threads):
    cdef size i, j
    for i in prange(a.shape[0], nogil=True, schedule="static", num_threads=n_threads):
        for j in range(a.shape[1]):
            a[i, j] = 0 if a[i, j] > 0 else a[i, j]


def dense_times(const real[:, ::1] a, const double[:, ::1] z, double[:, ::1] out, int n_threads):
    """out = a @ z in float64, for z with N_PROBES columns."""
    cdef size top, n_rows = a.shape[0]
    for top in prange(0, n_rows, 32, nogil=True, schedule="dynamic", num_threads=n_threads):
        rows_times(&a[top, 0], min(32, n_rows - top), a.shape[1], &z[0, 0], &out[top, 0])


cdef void rows_times(
    const real* a, size n_rows, size n, const double* z, double* out
) noexcept nogil:
    cdef double tile[TOGETHER][32]
    cdef double sums[TOGETHER][N_PROBES]
    cdef const real* row
    cdef size top = 0, left, r, j
    while top < n_rows:
        memset(sums, 0, sizeof(sums))
        for left in range(0, n - 31, 32):
            for r in range(TOGETHER):
                row = a + min(top + r, n_rows - 1) * n + left
                prefetch(row + 128)
                prefetch(row + 144)
                for j in range(32):
                    tile[r][j] = row[j]
            for j in range(32):
                for r in range(TOGETHER):
                    add_eight(tile[r][j], z + (left + j) * N_PROBES, sums[r])
        for j in range(n // 32 * 32, n):
            for r in range(TOGETHER):
                add_eight(a[min(top + r, n_rows - 1) * n + j], z + j * N_PROBES, sums[r])
        memcpy(out + top * N_PROBES, sums, min(<size>TOGETHER, n_rows - top) * sizeof(sums[0]))
        top += TOGETHER


def reorder(real[:, ::1] a, const int32_t[::1] sources, int n_threads):
    """a = a[sources][:, sources], in place."""
    cdef size i, j, left, n = a.shape[0], n_cycles = 0
    cdef real[:, ::1] saved = np.empty((n_threads, n + 16), np.asarray(a).dtype)
    cdef int32_t[::1] leaders = np.empty(n, np.int32)
    cdef uint8_t[::1] seen = np.zeros(n, np.uint8)
    for i in range(n):
        if not seen[i] and sources[i] != i:
            leaders[n_cycles], n_cycles, j = <int32_t>i, n_cycles + 1, i
            while not seen[j]:
                seen[j], j = True, sources[j]
    for i in prange(n, nogil=True, schedule="dynamic", chunksize=64, num_threads=n_threads):
        reorder_row(&a[i, 0], n, &sources[0], &saved[threadid(), 0])
    cdef size strip = (n + n_threads - 1) // n_threads
    for i in prange((n + strip - 1) // strip, nogil=True, num_threads=n_threads):
        left = i * strip
        for j in range(n_cycles):
            rotate_rows(
                &a[0, left], n, min(strip, n - left), &sources[0], leaders[j], &saved[threadid(), 0]
            )


cdef void reorder_row(real* row, size n, const int32_t* sources, real* saved) noexcept nogil:
    cdef size j
    memcpy(saved, row, n * sizeof(real))
    for j in range(n):
        row[j] = saved[sources[j]]


cdef void rotate_rows(
    real* a, size stride, size width, const int32_t* sources, size leader, real* saved
) noexcept nogil:
    """Move each row of one cycle of the permutation to its place."""
    cdef size i = leader
    memcpy(saved, a + i * stride, width * sizeof(real))
    while sources[i] != leader:
        memcpy(a + i * stride, a + sources[i] * stride, width * sizeof(real))
        i = sources[i]
    memcpy(a + i * stride, saved, width * sizeof(real))
