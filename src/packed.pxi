# A symmetric float64 matrix as the rows of its lower triangle, one after another, so that a new
# item only appends a row.


cdef inline size packed_at(size i, size j) noexcept nogil:
    return i * (i + 1) // 2 + j if i >= j else j * (j + 1) // 2 + i


def packed_add_gram(rows, transposed, double[::1] sums, size start, size stop, int n_threads):
    """Add rows start:stop of transposed @ rows."""
    cdef csr x = borrow(rows), xt = borrow(transposed)
    cdef size i
    for i in prange(start, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
        add_gram_row(&x, &xt, i, &sums[packed_at(i, 0)])


def packed_add(
    const double[::1] terms, const int32_t[::1] places, double[::1] sums, size start, size stop,
    int n_threads,
):
    """sums[places[i], places[j]] += terms[i, j], for i in start:stop. The places are distinct."""
    cdef size i, j
    for i in prange(start, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
        for j in range(i + 1):
            sums[packed_at(places[i], places[j])] += terms[packed_at(i, j)]


def unpack(
    const double[::1] sums, const int32_t[::1] sources, real[:, ::1] out, size start, size stop,
    int n_threads,
):
    """out[i, j] = sums[sources[i], sources[j]], for i in start:stop and j <= i."""
    cdef size i, j
    for i in prange(start, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
        for j in range(i + 1):
            out[i, j] = <real>sums[packed_at(sources[i], sources[j])]


def packed_times(
    const double[::1] sums, const double[:, ::1] z, double[:, :, ::1] out, size start, size stop
):
    """Add the share of rows start:stop in sums @ z to `out`, which has a layer for each thread."""
    cdef size i
    for i in prange(start, stop, nogil=True, schedule="dynamic", num_threads=out.shape[0]):
        packed_row_times(&sums[packed_at(i, 0)], i, &z[0, 0], &out[threadid(), 0, 0])


cdef void packed_row_times(const double* row, size i, const double* z, double* out) noexcept nogil:
    cdef double dot[N_PROBES]
    cdef size j
    memset(dot, 0, sizeof(dot))
    for j in range(i):
        add_eight(row[j], z + j * N_PROBES, dot)
        add_eight(row[j], z + i * N_PROBES, out + j * N_PROBES)
    add_eight(row[i], z + i * N_PROBES, dot)
    add_eight(1, dot, out + i * N_PROBES)
