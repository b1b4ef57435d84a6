# Sums over the pairs of nearby events in ordered sequences, such as S'S and S'T, without S itself.
#
# Row i of such a matrix is found from the events of item i. Each adds, for the event `lag` steps
# later in its sequence, table[after, reach + lag] to the column of that event's item.

# A borrowed ease_native._linalg._lagged.LaggedSums.
ctypedef struct lagged:
    csr events  # a row per item, which lists the positions of its events
    const int32_t* items  # the item at each position
    const uint8_t* before  # the events before and after it in its sequence, up to `reach`
    const uint8_t* after
    const double* table
    size reach

# The events around one event: the items of `count` of them, and what each adds.
ctypedef struct surroundings:
    const int32_t* items
    const double* weights
    size count


cdef lagged borrow_lagged(matrix) except *:
    positions = matrix.positions
    return lagged(
        borrow(positions.events), <int32_t*>address(positions.items, 4),
        <uint8_t*>address(positions.before, 1), <uint8_t*>address(positions.after, 1),
        <double*>address(matrix.table, 8), len(matrix.table) - 1,
    )


cdef inline surroundings around(const lagged* m, size q) noexcept nogil:
    """The surroundings of entry q of the items' events."""
    cdef size p = m.events.indices[q], before = m.before[p], after = m.after[p]
    cdef size ahead = m.events.indices[min(q + 8, m.events.indptr[m.events.n_rows] - 1)]
    prefetch(m.items + ahead)
    prefetch(m.before + ahead)
    prefetch(m.after + ahead)
    cdef const double* weights = m.table + after * (2 * m.reach + 1) + m.reach - before
    return surroundings(m.items + p - before, weights, before + after + 1)


cdef inline void add_lagged_row(const lagged* m, size i, double* sums) noexcept nogil:
    cdef size q, p
    cdef surroundings near
    for q in range(m.events.indptr[i], m.events.indptr[i + 1]):
        near = around(m, q)
        for p in range(near.count):
            sums[near.items[p]] += near.weights[p]


cdef void dense_lagged_row(
    const lagged* m, size i, size width, double* sums, real* out
) noexcept nogil:
    cdef size j
    add_lagged_row(m, i, sums)
    for j in range(width):
        out[j] = <real>sums[j]
    memset(sums, 0, m.events.n_rows * sizeof(double))


def dense_lagged_rows(matrix, real[:, ::1] out, bint lower, size start, size stop, int n_threads):
    """Write rows start:stop of the matrix, or only of its lower triangle."""
    cdef lagged m = borrow_lagged(matrix)
    cdef size i, n = m.events.n_rows
    cdef double[:, ::1] sums = np.zeros((n_threads, n + 8))
    for i in prange(start, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
        dense_lagged_row(&m, i, i + 1 if lower else n, &sums[threadid(), 0], &out[i, 0])


cdef void sparse_lagged_row(
    const lagged* m, size i, double* sums, int32_t* columns, double* values
) noexcept nogil:
    cdef size q, p, count = 0
    cdef surroundings near
    for q in range(m.events.indptr[i], m.events.indptr[i + 1]):
        near = around(m, q)
        for p in range(near.count):
            if sums[near.items[p]] == 0 and near.weights[p] > 0:
                columns[count] = near.items[p]
                count += 1
            sums[near.items[p]] += near.weights[p]
    for p in range(count):
        values[p], sums[columns[p]] = sums[columns[p]], 0


def sparse_lagged_rows(matrix, const int32_t[::1] items, rows, int n_threads):
    """Write the entries of these items' rows, in any order, at the start of each of `rows`.

    The table has no negative number, and each of `rows` has room for all its entries.
    """
    cdef lagged m = borrow_lagged(matrix)
    cdef csr out = borrow(rows)
    cdef double[:, ::1] sums = np.zeros((n_threads, m.events.n_rows + 8))
    cdef size r
    for r in prange(out.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        sparse_lagged_row(
            &m, items[r], &sums[threadid(), 0], <int32_t*>out.indices + out.indptr[r],
            <double*>out.values + out.indptr[r],
        )


cdef void lagged_row_times(const lagged* m, size i, const double* z, double* out) noexcept nogil:
    cdef size q, p
    cdef surroundings near
    cdef double sums[N_PROBES]
    memset(sums, 0, sizeof(sums))
    for q in range(m.events.indptr[i], m.events.indptr[i + 1]):
        near = around(m, q)
        for p in range(near.count):
            add_eight(near.weights[p], z + <size>near.items[p] * N_PROBES, sums)
    memcpy(out, sums, sizeof(sums))


def lagged_times(
    matrix, const double[:, ::1] z, double[:, ::1] out, size start, size stop, int n_threads
):
    """Write rows start:stop of matrix @ z, for z with N_PROBES columns."""
    cdef lagged m = borrow_lagged(matrix)
    cdef size i
    for i in prange(start, stop, nogil=True, schedule="dynamic", num_threads=n_threads):
        lagged_row_times(&m, i, &z[0, 0], &out[i, 0])


def lagged_diagonal(matrix, double[::1] out, size start, size stop, int n_threads):
    """Add entries start:stop of the matrix's diagonal to `out`."""
    cdef lagged m = borrow_lagged(matrix)
    cdef size i, q, p
    cdef surroundings near
    for i in prange(start, stop, nogil=True, schedule="guided", num_threads=n_threads):
        for q in range(m.events.indptr[i], m.events.indptr[i + 1]):
            near = around(&m, q)
            for p in range(near.count):
                out[i] += near.weights[p] * (near.items[p] == i)


cdef void deal_lagged_row(
    const lagged* m, size i, const csr* wanted, const int32_t* members, const int64_t* starts,
    double* sums, double* packed,
) noexcept nogil:
    cdef size q, p, b, length
    cdef surroundings near
    add_lagged_row(m, i, sums)
    for q in range(wanted.indptr[i], wanted.indptr[i + 1]):
        p = wanted.indices[q]
        length = starts[p + 1] - starts[p]
        for b in range(length):
            packed[starts[p] + b] = sums[members[p + 1 - length + b]]
    for q in range(m.events.indptr[i], m.events.indptr[i + 1]):
        near = around(m, q)
        for p in range(near.count):
            sums[near.items[p]] = 0


def deal_lagged_rows(
    matrix, wanted, const int32_t[::1] members, const int64_t[::1] starts, double[::1] packed,
    size start, size stop, int n_threads,
):
    """As `deal_gram_rows`, for this kind of matrix."""
    cdef lagged m = borrow_lagged(matrix)
    cdef csr w = borrow(wanted)
    cdef double[:, ::1] sums = np.zeros((n_threads, m.events.n_rows + 8))
    cdef size i
    for i in prange(
        start, stop, nogil=True, schedule="dynamic", chunksize=16, num_threads=n_threads
    ):
        if w.indptr[i] < w.indptr[i + 1]:
            deal_lagged_row(&m, i, &w, &members[0], &starts[0], &sums[threadid(), 0], &packed[0])
