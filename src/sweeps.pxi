# Solves with the factors of src/eliminate.pxi: a forward sweep, which stays sparse; the core's
# inverse, which the caller applies; and a backward sweep, which is ranking's sum over a panel.

cdef enum:
    TURN_ITEMS = 256


cdef inline real* touch(real* y, size width, uint64_t* touched, size node) noexcept nogil:
    """The node's row of y. Rows count as zeros until their bit is set."""
    if not touched[node >> 6] >> (node & 63) & 1:
        touched[node >> 6] |= <uint64_t>1 << (node & 63)
        memset(y + node * width, 0, width * sizeof(real))
    return y + node * width


cdef inline void forward(
    const csr* lower, const csr* rhs, size first, size count, size n_nodes,
    real* y, size width, uint64_t* touched,
) noexcept nogil:
    """y = inverse(L) rhs[first:first + count].T, as far as node n_nodes."""
    cdef size lane, p, word, e
    cdef uint64_t done
    cdef real* row
    cdef real factor
    memset(touched, 0, (n_nodes + 63) // 64 * 8)
    for lane in range(count):
        for p in range(rhs.indptr[first + lane], rhs.indptr[first + lane + 1]):
            if rhs.indices[p] < n_nodes:
                touch(y, width, touched, rhs.indices[p])[lane] = <real>value_at(rhs, p)
    for word in range((lower.n_rows + 63) // 64):
        done = 0
        while touched[word] & ~done:
            e = 64 * word + lowest_bit(touched[word] & ~done)
            if e >= lower.n_rows:
                break
            done |= <uint64_t>1 << (e & 63)
            for p in range(lower.indptr[e], lower.indptr[e + 1]):
                if lower.indices[p] >= n_nodes:
                    break
                row, factor = touch(y, width, touched, lower.indices[p]), <real>value_at(lower, p)
                for lane in range(width):
                    row[lane] -= factor * y[e * width + lane]


def sweep_to_core(lower, rhs, out, int n_threads):
    """Write the core's part of each forward sweep to `out`, whose rows have room to spare.

    The room that is left gets the index -1.
    """
    cdef csr columns = borrow(lower), sides = borrow(rhs), result = borrow(out)
    cdef size u, n_nodes = lower.n_columns
    cdef double[:, ::1] y = np.empty((n_threads, n_nodes))
    cdef uint64_t[:, ::1] touched = np.empty((n_threads, n_nodes // 64 + 16), np.uint64)
    for u in prange(sides.n_rows, nogil=True, schedule="dynamic", num_threads=n_threads):
        forward(&columns, &sides, u, 1, n_nodes, &y[threadid(), 0], 1, &touched[threadid(), 0])
        collect(&y[threadid(), 0], &touched[threadid(), 0], columns.n_rows, n_nodes, &result, u)


cdef void collect(
    const double* y, const uint64_t* touched, size core, size n_nodes, csr* out, size u
) noexcept nogil:
    cdef size word, node, p = out.indptr[u], stop = out.indptr[u + 1]
    cdef uint64_t bits
    for word in range(core // 64, (n_nodes + 63) // 64):
        bits = touched[word]
        while bits and p < stop:
            node = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            if node >= core:
                (<int32_t*>out.indices)[p], (<double*>out.values)[p] = node - core, y[node]
                p += 1
    for p in range(p, stop):
        (<int32_t*>out.indices)[p] = -1


ctypedef struct factors:
    csr lower
    const double* pivots
    const int32_t* item_nodes
    size n_nodes
    size n_items


cdef inline void backward(
    const factors* f, const csr* rhs, size first, size count, const real* core,
    const real* scale, real* out, real* z, size width,
) noexcept nogil:
    cdef size n_core = f.n_nodes - f.lower.n_rows, e, lane, left = 0
    cdef uint64_t* touched = <uint64_t*>(z + (f.n_nodes + 1) // 2 * 2 * width)
    cdef real sums[MAX_WIDTH]
    cdef const real* rows[TURN_ITEMS]
    cdef real* row
    cdef real factor
    forward(&f.lower, rhs, first, count, f.lower.n_rows, z, width, touched)
    for lane in range(width):  # spare lanes repeat the last, so that they hold ordinary numbers
        rows[lane] = core + (first + min(lane, count - 1)) * n_core
    turn(&rows[0], <real*>NULL, width, n_core, z + f.lower.n_rows * width, width)
    for e in range(f.lower.n_rows - 1, -1, -1):
        row = z + e * width
        if width == 1:
            sums[0] = <real>sparse_dot(&f.lower, e, z)
        else:
            sum_panel(z, &f.lower, e, sums)
        if touched[e >> 6] >> (e & 63) & 1:
            factor = <real>(1 / f.pivots[e])
            for lane in range(width):
                row[lane] = row[lane] * factor - sums[lane]
        else:
            for lane in range(width):
                row[lane] = -sums[lane]
    while left < f.n_items:
        e = min(<size>TURN_ITEMS, f.n_items - left)
        for lane in range(e):
            rows[lane] = z + f.item_nodes[left + lane] * width
        turn(&rows[0], scale + left, e, count, out + first * f.n_items + left, f.n_items)
        left += TURN_ITEMS


def sweep_from_core(
    lower, const double[::1] pivots, const int32_t[::1] item_nodes, rhs, const real[:, ::1] core,
    const real[::1] scale, real[:, ::1] out, uint8_t[:, ::1] scratch, bint singly,
):
    """out = the items' part of each solution, times `scale`, given the core's part.

    Each thread has a row of `scratch`, for one solution if `singly` and else for a panel of them.
    """
    cdef factors f = factors(
        borrow(lower), &pivots[0], &item_nodes[0], lower.n_columns, item_nodes.shape[0]
    )
    cdef csr sides = borrow(rhs)
    cdef size width = panel_width(&scale[0]), step = 1 if singly else width, task, first
    cdef size n_tasks = (sides.n_rows + step - 1) // step
    cdef real* z
    for task in prange(n_tasks, nogil=True, schedule="dynamic", num_threads=scratch.shape[0]):
        z, first = <real*>aligned(&scratch[threadid(), 0]), task * step
        if singly:
            backward(&f, &sides, first, 1, &core[0, 0], &scale[0], &out[0, 0], z, 1)
        else:
            backward(
                &f, &sides, first, min(step, sides.n_rows - first), &core[0, 0], &scale[0],
                &out[0, 0], z, panel_width(z),
            )


def add_own(
    histories, const double[::1] scale, const double[::1] own, real[:, ::1] out, int n_threads
):
    """out += histories * scale. That sum cancels, so a history of one item gets its known `own`."""
    cdef csr x = borrow(histories)
    cdef size u, p, j
    for u in prange(x.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
        for p in range(x.indptr[u], x.indptr[u + 1]):
            j = x.indices[p]
            if x.indptr[u + 1] - x.indptr[u] == 1:
                out[u, j] = <real>(value_at(&x, p) * own[j] + 0.0)
            else:
                out[u, j] = <real>(out[u, j] + value_at(&x, p) * (1 if scale is None else scale[j]))


panel_bytes = PANEL_BYTES
