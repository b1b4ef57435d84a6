# The sparse part of K = L diag(pivots, core) L'. Nodes are numbered in elimination order, and
# row e of `lower` is column e of L below its unit diagonal. The nodes of one round do not touch
# each other's columns. Each thread has a dense row of `scratch`, all zeros between nodes.


def eliminate_round(
    lower, transposed, edges, double[::1] pivots, size start, size stop, double[:, ::1] scratch
):
    """Fill in the values and pivots of nodes start:stop, from the earlier columns that reach them.

    `edges` holds K above its diagonal, and `pivots` comes in as that diagonal.
    """
    cdef csr columns = borrow(lower), reaching = borrow(transposed), original = borrow(edges)
    cdef size e
    for e in prange(start, stop, nogil=True, schedule="guided", num_threads=scratch.shape[0]):
        eliminate_node(&columns, &reaching, &original, &pivots[0], e, &scratch[threadid(), 0])


cdef void eliminate_node(
    const csr* lower, const csr* reaching, const csr* edges, double* pivots, size e, double* sums
) noexcept nogil:
    cdef size p, q, earlier
    cdef double factor
    for p in range(edges.indptr[e], edges.indptr[e + 1]):
        sums[edges.indices[p]] = value_at(edges, p)
    sums[e] = pivots[e]
    for p in range(reaching.indptr[e], reaching.indptr[e + 1]):
        earlier = reaching.indices[p]
        q = locate(lower, earlier, e)
        factor = lower.values[q] * pivots[earlier]
        for q in range(q, lower.indptr[earlier + 1]):
            sums[lower.indices[q]] -= factor * lower.values[q]
    pivots[e], sums[e] = sums[e], 0
    for p in range(lower.indptr[e], lower.indptr[e + 1]):
        (<double*>lower.values)[p] = sums[lower.indices[p]] / pivots[e]
        sums[lower.indices[p]] = 0


def invert_round(
    lower, const double[::1] pivots, double[::1] entries, double[::1] diagonal, size start,
    size stop, double[:, :, ::1] scratch,
):
    """Z = inverse(K) on the diagonal and on the pattern of L, for nodes start:stop.

    By Takahashi's equations, with l a column of L: Z[:, e] = -Z l and Z[e, e] = 1 / pivot + l'Z l.
    The later rounds are done, and `entries` comes in as the core's share of Z l.
    """
    cdef csr columns = borrow(lower)
    cdef size e
    for e in prange(start, stop, nogil=True, schedule="guided", num_threads=scratch.shape[0]):
        diagonal[e] = 1 / pivots[e] + invert_node(
            &columns, &entries[0], &diagonal[0], e,
            &scratch[threadid(), 0, 0], &scratch[threadid(), 1, 0],
        )


cdef double invert_node(
    const csr* lower, double* entries, const double* diagonal, size e, double* column, double* sums
) noexcept nogil:
    cdef size p, q, later, start = lower.indptr[e], stop = lower.indptr[e + 1]
    cdef double total
    for p in range(start, stop):
        column[lower.indices[p]], sums[lower.indices[p]] = lower.values[p], entries[p]
    for p in range(start, stop):
        later = lower.indices[p]
        if later >= lower.n_rows:
            break
        # That node's pattern holds the rest of this one. Sums outside this one are never read.
        total = diagonal[later] * lower.values[p]
        for q in range(lower.indptr[later], lower.indptr[later + 1]):
            total += entries[q] * column[lower.indices[q]]
            sums[lower.indices[q]] += entries[q] * lower.values[p]
        sums[later] += total
    total = 0
    for p in range(start, stop):
        entries[p] = -sums[lower.indices[p]]
        total -= entries[p] * lower.values[p]
        column[lower.indices[p]] = 0
    return total
