# Scores from sparse weights, whose row i is what item i says of the others.


def score_sparse(histories, weights, real[:, ::1] out, int n_threads):
    """out = histories @ weights"""
    cdef csr x = borrow(histories), b = borrow(weights)
    cdef size u
    for u in prange(x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        memset(&out[u, 0], 0, out.shape[1] * sizeof(real))
        scatter_rows(x, b, u, &out[u, 0])


cdef void scatter_rows(csr x, csr b, size u, real* out) noexcept nogil:
    cdef size p, q
    cdef double value
    for p in range(x.indptr[u], x.indptr[u + 1]):
        value = value_at(&x, p)
        for q in range(b.indptr[x.indices[p]], b.indptr[x.indices[p] + 1]):
            out[b.indices[q]] += <real>(value * b.values[q])


cdef inline size accumulate(
    const csr* x, const csr* b, size u, double* sums, int32_t* marks, int32_t* touched
) noexcept nogil:
    """Sum the user's scores at the items that they touch, which get the mark u + 1."""
    cdef size p, q, j, count = 0
    for p in range(x.indptr[u], x.indptr[u + 1]):
        for q in range(b.indptr[x.indices[p]], b.indptr[x.indices[p] + 1]):
            j = b.indices[q]
            if marks[j] != u + 1:
                marks[j], sums[j], touched[count] = <int32_t>(u + 1), 0, <int32_t>j
                count += 1
            sums[j] += value_at(x, p) * value_at(b, q)
    return count


def select_sparse(histories, weights, Selection selection, size first_user, int n_threads):
    """Offer the items that each history touches, then the others in the tie order, at 0."""
    cdef csr x = borrow(histories), b = borrow(weights)
    cdef double[:, ::1] sums = np.empty((n_threads, b.n_rows))
    cdef int32_t[:, ::1] marks = np.zeros((n_threads, b.n_rows), np.int32)
    cdef int32_t[:, ::1] touched = np.empty((n_threads, b.n_rows), np.int32)
    cdef shortlists* h = &selection.h
    cdef size u, t, p, j, user
    for u in prange(x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        t, user = threadid(), first_user + u
        for p in range(accumulate(&x, &b, u, &sums[t, 0], &marks[t, 0], &touched[t, 0])):
            j = touched[t, p]
            offer(h, user, j, with_boost(h, j, sums[t, j]), True)
        cut_to_k(h, user)
        j = h.counts[user] + h.k  # after k zeros, no other can enter
        for p in range(h.n_allowed):
            if h.counts[user] == j or below_bar(h, user, entry(0, p)):
                break
            if marks[t, h.order[p]] != u + 1:
                offer(h, user, h.order[p], with_boost(h, h.order[p], 0), True)


def score_sparse_pairs(histories, weights, pairs, double[::1] out, int n_threads):
    """out = the entries of histories @ weights at the pattern of `pairs`."""
    cdef csr x = borrow(histories), b = borrow(weights), m = borrow(pairs)
    cdef double[:, ::1] sums = np.empty((n_threads, b.n_rows))
    cdef int32_t[:, ::1] marks = np.zeros((n_threads, b.n_rows), np.int32)
    cdef int32_t[:, ::1] touched = np.empty((n_threads, b.n_rows), np.int32)
    cdef size u, t, p
    for u in prange(x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        t = threadid()
        accumulate(&x, &b, u, &sums[t, 0], &marks[t, 0], &touched[t, 0])
        for p in range(m.indptr[u], m.indptr[u + 1]):
            out[p] = sums[t, m.indices[p]] if marks[t, m.indices[p]] == u + 1 else 0


def keep_largest(
    const real[:, ::1] rows, Selection selection, int32_t[:, ::1] items, real[:, ::1] values,
    int n_threads,
):
    """Each row's entries of the largest magnitudes. `selection` is new, and filters nothing."""
    cdef real[:, ::1] sizes = np.empty((n_threads, rows.shape[1]), values.base.dtype)
    cdef size u, j, t
    for u in prange(rows.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        t = threadid()
        for j in range(rows.shape[1]):
            sizes[t, j] = <real>fabs(rows[u, j])
        offer_row(&selection.h, u, &sizes[t, 0], rows.shape[1])
        drain_user(&selection.h, u, items.shape[1], &items[u, 0], &values[u, 0])
        for j in range(min(items.shape[1], selection.h.counts[u])):
            values[u, j] = rows[u, items[u, j]]
    selection.require_finite()
