# Many small regressions: each item's neighbours, their blocks of the Gram matrix, and the solves.
#
# Items are numbered from the most popular on. G[i, j] with j <= i is then found by walking the
# users of the rarer item, and the first rows of G, the head, are the ones that most blocks want.

from libc.float cimport DBL_MIN
from libc.math cimport NAN
from scipy.linalg.cython_blas cimport dsyrk
from scipy.linalg.cython_lapack cimport dposv

# The best items of one row so far. The list is cut back to `wanted` whenever it is full.
ctypedef struct candidates:
    entry* entries
    size count
    size wanted
    double bar


cdef inline void cut_candidates(candidates* best) noexcept nogil:
    if best.count > best.wanted:
        sort_span(best.entries, best.count, best.wanted - 1, best.wanted)
        best.count, best.bar = best.wanted, best.entries[best.wanted - 1].score


cdef inline void consider(
    candidates* best, size item, double* sums, const double* scale
) noexcept nogil:
    """List the item if its score may be among the best, and clear its sum."""
    cdef double score = fabs(sums[item]) * scale[item]
    sums[item] = 0
    if score >= best.bar:
        best.entries[best.count] = entry(score, item)
        best.count += 1
        if best.count == 4 * best.wanted:
            cut_candidates(best)


cdef size choose_for_item(
    const csr* x, const csr* xt, size j, const double* trust, const double* scale, size n_items,
    size reach, size wanted, double* sums, entry* entries, int32_t* chosen,
) noexcept nogil:
    cdef candidates best = candidates(entries, 0, wanted, DBL_MIN)
    cdef const int32_t* items = x.indices
    cdef size q, p, start, end, n_steps = 0, last = xt.indptr[j + 1]
    cdef double weight
    for q in range(xt.indptr[j], last):
        if q + 16 < xt.indptr[xt.n_rows]:  # in a function of their own, GCC would drop these
            prefetch(x.indptr + xt.indices[q + 16])
            prefetch(trust + xt.indices[q + 16])
            start = x.indptr[xt.indices[q + 8]]
            for p in range(3):
                prefetch(items + start + 16 * p)
        start = x.indptr[xt.indices[q]]
        end = min(x.indptr[xt.indices[q] + 1], start + reach)
        weight = trust[xt.indices[q]] * value_at(xt, q)
        n_steps += end - start
        if x.values:
            for p in range(start, end):
                sums[items[p]] += weight * x.values[p]
        else:
            for p in range(start, end):
                sums[items[p]] += weight
    sums[j] = 0
    if 2 * n_steps > n_items:
        for p in range(n_items):
            consider(&best, p, sums, scale)
    else:
        for q in range(xt.indptr[j], last):
            start = x.indptr[xt.indices[q]]
            for p in range(start, min(x.indptr[xt.indices[q] + 1], start + reach)):
                consider(&best, items[p], sums, scale)
    cut_candidates(&best)
    entries[best.count].place = j
    best.count += 1
    for p in range(best.count):  # the logarithm spreads the items over the sort's buckets
        entries[p].score = -level(1 + entries[p].place)
    sort_span(entries, best.count, 0, best.count)
    for p in range(best.count):
        chosen[p] = <int32_t>entries[p].place
    return best.count


def choose_neighbors(
    rows, transposed, const int32_t[::1] targets, const double[::1] trust, const double[::1] scale,
    size reach, int32_t[:, ::1] chosen, int64_t[::1] counts, int n_threads,
):
    """List each target and the other items i with the largest scale[i] * |C[target, i]|, rising.

    C = transposed @ diag(trust) @ rows, over the first `reach` entries of each of `rows`. A row of
    `chosen` is filled as far as there are items whose C is not 0, and `counts` says how far.
    """
    cdef csr x = borrow(rows), xt = borrow(transposed)
    cdef size t, n_items = scale.shape[0], wanted = chosen.shape[1] - 1
    cdef double[:, ::1] sums = np.zeros((n_threads, n_items + 8))
    cdef size room = 4 * wanted + 4
    scratch = np.empty((n_threads, room), "V16")
    cdef entry* entries = <entry*>address(scratch, sizeof(entry))
    for t in prange(targets.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        counts[t] = choose_for_item(
            &x, &xt, targets[t], &trust[0], &scale[0], n_items, reach, wanted,
            &sums[threadid(), 0], entries + threadid() * room, &chosen[t, 0],
        )


def place_block_rows(blocks, size n_head):
    """Where each entry's row of its block starts, if the lower triangles are packed in a run.

    The entry at position a of a block has a row of a + 1 numbers, or none if it is in the head.
    """
    cdef csr m = borrow(blocks)
    result = np.zeros(m.indptr[m.n_rows] + 1, np.int64)
    cdef int64_t[::1] starts = result
    cdef size t, p
    with nogil:
        for t in range(m.n_rows):
            for p in range(m.indptr[t], m.indptr[t + 1]):
                starts[p + 1] = starts[p] + (m.indices[p] >= n_head) * (p - m.indptr[t] + 1)
    return result


cdef inline void clear_gram_row(const csr* x, const csr* xt, size i, tally* sums) noexcept nogil:
    cdef size q, p, end
    if 256 * (xt.indptr[i + 1] - xt.indptr[i]) > i:
        memset(sums, 0, (i + 1) * sizeof(tally))
        return
    for q in range(xt.indptr[i], xt.indptr[i + 1]):
        p, end = x.indptr[xt.indices[q]], x.indptr[xt.indices[q] + 1]
        while p < end and x.indices[p] <= i:
            sums[x.indices[p]] = 0
            p += 1


cdef void deal_gram_row(
    const csr* x, const csr* xt, size i, const csr* wanted, const int32_t* members,
    const int64_t* starts, tally* sums, tally* packed,
) noexcept nogil:
    cdef size q, p, b, length, last = wanted.indptr[i + 1]
    cdef const int32_t* columns
    cdef tally* out
    if wanted.indptr[i] == last:
        return
    for q in range(xt.indptr[i], min(xt.indptr[i + 1], xt.indptr[i] + 12)):  # most have no more
        prefetch(x.indices + x.indptr[xt.indices[q]])
        prefetch(x.indices + x.indptr[xt.indices[q]] + 16)
    add_gram_row(x, xt, i, sums)
    for q in range(wanted.indptr[i], last):
        if q + 4 < last:
            prefetch(starts + wanted.indices[q + 4])
            prefetch(members + wanted.indices[q + 4])
            prefetch(members + wanted.indices[q + 4] - 16)
            prefetch(packed + starts[wanted.indices[q + 2]])
        p = wanted.indices[q]
        length, out = starts[p + 1] - starts[p], packed + starts[p]
        columns = members + p + 1 - length
        for b in range(length):
            out[b] = sums[columns[b]]
    clear_gram_row(x, xt, i, sums)


def deal_gram_rows(
    rows, transposed, wanted, const int32_t[::1] members, const int64_t[::1] starts,
    tally[::1] packed, size start, size stop, int n_threads,
):
    """Compute rows start:stop of transposed @ rows, each once, and deal them to the blocks.

    Row i of `wanted` lists the entries of `members` that are item i.
    """
    cdef csr x = borrow(rows), xt = borrow(transposed), w = borrow(wanted)
    cdef tally[:, ::1] sums = np.zeros((n_threads, stop + 16), packed.base.dtype)
    cdef size i
    for i in prange(
        start, stop, nogil=True, schedule="dynamic", chunksize=16, num_threads=n_threads
    ):
        deal_gram_row(&x, &xt, i, &w, &members[0], &starts[0], &sums[threadid(), 0], &packed[0])


cdef void add_heavy_users(
    const csr* heavy, int n_heavy, const int32_t* members, int n, double* z, double* matrix
) noexcept nogil:
    """matrix += Z'Z, where Z holds the members' columns of the heavy users' rows, reversed."""
    cdef size a, p
    cdef double one = 1
    memset(z, 0, <size>n * n_heavy * sizeof(double))
    for a in range(n):
        for p in range(heavy.indptr[members[a]], heavy.indptr[members[a] + 1]):
            z[<size>heavy.indices[p] * n + n - 1 - a] = value_at(heavy, p)
    dsyrk("L", "N", &n, &n_heavy, &one, z, &n, &one, matrix, &n)


cdef void solve_block(
    const csr* blocks, size t, const tally* head, const tally* packed, const int64_t* starts,
    const csr* heavy, int n_heavy, const double* ridge, double* scratch, double* solution,
) noexcept nogil:
    """The solution is NaN unless the block is positive definite.

    The members go to LAPACK in reverse, which turns our rows into columns of its lower triangle.
    It factors that one a quarter faster than the upper.
    """
    cdef size first = blocks.indptr[t], a, b, i
    cdef int n = <int>(blocks.indptr[t + 1] - first), one = 1, info = 0
    cdef const int32_t* members = blocks.indices + first
    cdef double* side = scratch + <size>n * n
    cdef double* out
    cdef const tally* row
    if n == 0:
        return
    for a in range(n):
        i, out = members[a], side - 1 - a * n
        if starts[first + a + 1] == starts[first + a]:
            row = head + i * (i + 1) // 2
            for b in range(a + 1):
                out[-b] = row[members[b]]
        else:
            row = packed + starts[first + a]
            for b in range(a + 1):
                out[-b] = row[b]
        out[-a] += ridge[i]
        side[n - 1 - a] = value_at(blocks, first + a)
    if n_heavy:
        add_heavy_users(heavy, n_heavy, members, n, side + n, scratch)
    dposv("L", &n, &one, scratch, &n, side, &n, &info)
    for a in range(n):
        solution[first + a] = NAN if info else side[n - 1 - a]


def solve_blocks(
    blocks, const tally[::1] head, const tally[::1] packed, const int64_t[::1] starts, heavy,
    const double[::1] ridge, double[::1] solutions, size start, size stop, int n_threads,
):
    """Solve (G[N, N] + diag(ridge[N])) b = r for rows start:stop of `blocks`, each an N and its r.

    G is the sum of the dealt rows or the head, and heavy @ heavy.T.
    """
    cdef csr m = borrow(blocks), z = borrow(heavy)
    cdef int n_heavy = heavy.n_columns
    cdef size t, widest = np.diff(blocks.indptr[start:stop + 1]).max()
    cdef double[:, ::1] scratch = np.empty((n_threads, widest * (widest + 1 + n_heavy) + 16))
    for t in prange(start, stop, nogil=True, schedule="guided", num_threads=n_threads):
        solve_block(
            &m, t, &head[0], &packed[0], &starts[0], &z, n_heavy, &ridge[0],
            <double*>aligned(&scratch[threadid(), 0]), &solutions[0],
        )
