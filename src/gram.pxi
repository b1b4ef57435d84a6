# The Gram matrix, straight from CSR.

# Counts stay exact in 32-bit integers; any other sum is taken in float64.
ctypedef fused tally:
    uint32_t
    double


cdef inline void add_gram_row(const csr* x, const csr* xt, size i, tally* sums) noexcept nogil:
    """sums[j] += the sum over the users u of item i of xt[i, u] * x[u, j], for j <= i."""
    cdef size q, p, j, end, last = xt.indptr[i + 1]
    cdef const int32_t* items = x.indices
    cdef const int32_t* ahead
    cdef double weight
    for q in range(xt.indptr[i], last):
        if q + 8 < last:
            prefetch(x.indptr + xt.indices[q + 8])
            ahead = items + x.indptr[xt.indices[q + 4]]
            prefetch(ahead)
            prefetch(ahead + 16)
            prefetch(ahead + 32)
        p, end = x.indptr[xt.indices[q]], x.indptr[xt.indices[q] + 1]
        if tally is double:
            weight = value_at(xt, q)
            while p < end and items[p] <= i:
                sums[items[p]] += weight * value_at(x, p)
                p += 1
        else:
            while p + 4 <= end and items[p + 3] <= i:
                for j in range(4):
                    sums[items[p + j]] += 1
                p += 4
            while p < end and items[p] <= i:
                sums[items[p]] += 1
                p += 1


cdef inline void gram_row(
    const csr* x, const csr* xt, size i, tally* sums, real* out
) noexcept nogil:
    cdef size j
    add_gram_row(x, xt, i, sums)
    for j in range(i + 1):
        out[j] = <real>sums[j]
        sums[j] = 0


def gram_rows(rows, transposed, real[:, ::1] out, size start, size stop, int n_threads):
    """Write rows start:stop of the lower triangle of transposed @ rows."""
    cdef csr x = borrow(rows), xt = borrow(transposed)
    cdef double[:, ::1] sums = np.zeros((n_threads, stop + 16))
    cdef size i
    for i in prange(start, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
        if x.values or xt.values:
            gram_row(&x, &xt, i, &sums[threadid(), 0], &out[i, 0])
        else:
            gram_row(&x, &xt, i, <uint32_t*>&sums[threadid(), 0], &out[i, 0])


def gram_times(rows, weights, const double[:, ::1] z, int n_threads):
    """X' diag(weights) X z in float64, for z with N_PROBES columns. No weights are all 1."""
    cdef csr x = borrow(rows)
    cdef const double* w = <double*>address(weights, 8)
    result = np.zeros((n_threads, z.shape[0], N_PROBES))
    cdef double[:, :, ::1] out = result
    cdef size u
    for u in prange(x.n_rows, nogil=True, schedule="static", chunksize=64, num_threads=n_threads):
        add_user(&x, u, w[u] if w else 1.0, &z[0, 0], &out[threadid(), 0, 0])
    return result.sum(axis=0)


cdef inline void add_user(
    const csr* x, size u, double weight, const double* z, double* out
) noexcept nogil:
    cdef double dot[N_PROBES]
    cdef size p
    memset(dot, 0, sizeof(dot))
    for p in range(x.indptr[u], x.indptr[u + 1]):
        add_eight(value_at(x, p), z + <size>x.indices[p] * N_PROBES, dot)
    for p in range(x.indptr[u], x.indptr[u + 1]):
        add_eight(weight * value_at(x, p), dot, out + <size>x.indices[p] * N_PROBES)
