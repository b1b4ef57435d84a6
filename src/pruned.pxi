# Scores from sparse weights, whose row i is what item i says of the others.


def score_sparse(histories, weights, real[:, ::1] out, int n_threads):
    """out = histories @ weights"""
    cdef csr x = borrow(histories), b = borrow(weights)
    cdef size u, p, q
    for u in prange(x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        memset(&out[u, 0], 0, out.shape[1] * sizeof(real))
        for p in range(x.indptr[u], x.indptr[u + 1]):
            for q in range(b.indptr[x.indices[p]], b.indptr[x.indices[p] + 1]):
                out[u, b.indices[q]] += <real>(value_at(&x, p) * value_at(&b, q))
