# Products that turn an inverse into weights, and the products of pairs of items as features.


cdef void multiply_tile(
    const real* panel, const csr* m, size left, size height, real* out
) noexcept nogil:
    """Write a panel's width of columns, from `left` on, to `height` rows of `out`."""
    cdef real tile[MAX_WIDTH][MAX_WIDTH]
    cdef const real* sums[MAX_WIDTH]
    cdef size c, count = min(panel_width(panel), m.n_rows - left)
    for c in range(count):
        sum_panel(panel, m, left + c, tile[c])
        sums[c] = tile[c]
    turn(&sums[0], <real*>NULL, count, height, out + left, m.n_rows)


cdef void pack_strip(const real* strip, size n, size height, size left, real* panel) noexcept nogil:
    """Turn PACK_ROWS columns of a strip of rows into rows of the panel."""
    cdef const real* rows[MAX_WIDTH]
    cdef size r, width = panel_width(panel)
    for r in range(height):
        rows[r] = strip + r * n + left
    turn(&rows[0], <real*>NULL, height, min(<size>PACK_ROWS, n - left), panel + left * width, width)


def multiply_in_place(real[:, ::1] a, transposed, int n_threads):
    """a = a @ M, for a sparse square M that is given as its transpose."""
    cdef csr m = borrow(transposed)
    cdef size n = a.shape[1], width = panel_width(&a[0, 0]), top = 0, left, height
    cdef uint8_t[::1] buffer = np.zeros(n * PANEL_BYTES + 64, np.uint8)
    cdef real* panel = <real*>aligned(&buffer[0])
    with nogil:
        while top < a.shape[0]:
            height = min(width, a.shape[0] - top)
            for left in prange(0, n, PACK_ROWS, schedule="static", num_threads=n_threads):
                pack_strip(&a[top, 0], n, height, left, panel)
            for left in prange((n + width - 1) // width, schedule="guided", num_threads=n_threads):
                multiply_tile(panel, &m, left * width, height, &a[top, 0])
            top += width


def add_transposed_times(
    const real[:, ::1] a, const double[:, ::1] z, double[:, ::1] out, real[::1] largest,
    int n_threads,
):
    """out += a.T @ z in float64, and raise `largest` to each column's largest magnitude."""
    cdef size left, n = a.shape[1]
    for left in prange(0, n, 512, nogil=True, schedule="dynamic", num_threads=n_threads):
        add_strip_times(
            &a[0, left], a.shape[0], min(512, n - left), n, &z[0, 0], &out[left, 0], &largest[left]
        )


cdef void add_strip_times(
    const real* a, size height, size width, size n, const double* z, double* out, real* largest
) noexcept nogil:
    cdef size i, j
    cdef real magnitude
    for i in range(height):
        for j in range(width):
            magnitude = <real>fabs(a[i * n + j])
            largest[j] = magnitude if magnitude > largest[j] else largest[j]
        for j in range(width):
            add_eight(a[i * n + j], z + i * N_PROBES, out + j * N_PROBES)


cdef size append_pairs(
    const csr* x, size u, const csr* pairs, double* held, int32_t* indices, double* values
) noexcept nogil:
    """Count row u's entries and pairs, and write them unless `indices` is null.

    `held` has a number for each item, and is all zeros between rows.
    """
    cdef size p, q, first = x.indptr[u], count = x.indptr[u + 1] - first
    for p in range(first, x.indptr[u + 1]):
        held[x.indices[p]] = value_at(x, p)
        if indices:
            indices[p - first] = x.indices[p]
        if values:
            values[p - first] = x.values[p]
    for p in range(first, x.indptr[u + 1]):
        for q in range(pairs.indptr[x.indices[p]], pairs.indptr[x.indices[p] + 1]):
            if held[pairs.indices[q]] != 0:
                if indices:
                    indices[count] = <int32_t>(pairs.n_rows + q)
                if values:
                    values[count] = x.values[p] * held[pairs.indices[q]]
                count += 1
    for p in range(first, x.indptr[u + 1]):
        held[x.indices[p]] = 0
    return count


def count_with_pairs(rows, pairs):
    """The indptr of the rows once `write_with_pairs` has extended them."""
    cdef csr x = borrow(rows), m = borrow(pairs)
    result, scratch = np.zeros(x.n_rows + 1, np.int64), np.zeros(m.n_rows)
    cdef int64_t* indptr = <int64_t*>address(result, 8)
    cdef double* held = <double*>address(scratch, 8)
    cdef size u
    with nogil:
        for u in range(x.n_rows):
            indptr[u + 1] = indptr[u] + append_pairs(&x, u, &m, held, NULL, NULL)
    return result


def write_with_pairs(rows, pairs, extended):
    """Copy the rows, with a column more for each entry (i, j) of `pairs`: their product."""
    cdef csr x = borrow(rows), m = borrow(pairs), out = borrow(extended)
    scratch = np.zeros(m.n_rows)
    cdef double* held = <double*>address(scratch, 8)
    cdef size u
    with nogil:
        for u in range(x.n_rows):
            append_pairs(
                &x, u, &m, held, <int32_t*>out.indices + out.indptr[u],
                <double*>out.values + out.indptr[u] if out.values else NULL,
            )
