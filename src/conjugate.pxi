# Columns of an inverse by conjugate gradients. Each thread solves its own block of columns.

cdef extern from "simd.h" nogil:
    enum:
        BLOCK_BYTES
    unsigned flush_denormals()
    void restore_denormals(unsigned)
    void pass_users_f(
        const int32_t*, const float*, int64_t, const int64_t*, size, const float*, float*, float*
    )
    void pass_users_d(
        const int32_t*, const double*, int64_t, const int64_t*, size,
        const double*, double*, double*,
    )
    void turn_direction_f(
        size, const float*, const float*, const float*, const float*, float*, float*, float*
    )
    void turn_direction_d(
        size, const double*, const double*, const double*, const double*, double*, double*, double*
    )
    void take_step_f(
        size, const float*, const float*, const float*, const float*, const float*,
        float*, float*, float*, float*, float*,
    )
    void take_step_d(
        size, const double*, const double*, const double*, const double*, const double*,
        double*, double*, double*, double*, double*,
    )

cdef enum:
    MAX_BLOCK = BLOCK_BYTES // 4  # columns in a block of float32
    USERS_PER_SUM = 2048  # whose terms are added up in the working type before float64 takes over

block_bytes = BLOCK_BYTES

# A borrowed `Product`: for each user, the entries that are read and those that are written.
ctypedef struct product:
    const int32_t* nodes
    const void* values
    size n_entries
    const int64_t* spans
    size n_users

# A borrowed `Tail`, the system that is solved, with the rule for when to stop.
ctypedef struct tail_system:
    product users
    const void* ridge
    const void* shift
    const void* jacobi
    const void* bound
    size n_items
    double tolerance
    int max_steps


cdef product borrow_product(given, size itemsize) except *:
    return product(
        <int32_t*>address(given.nodes, 4), address(given.values, itemsize), len(given.nodes),
        <int64_t*>address(given.spans, 8), len(given.spans),
    )


cdef tail_system borrow_tail(tail, size itemsize, double tolerance, int max_steps) except *:
    return tail_system(
        borrow_product(tail.users, itemsize), address(tail.ridge, itemsize),
        address(tail.shift, itemsize), address(tail.jacobi, itemsize),
        address(tail.bound, itemsize), len(tail.ridge), tolerance, max_steps,
    )


cdef inline size block_width(const real* _) noexcept nogil:
    return BLOCK_BYTES // sizeof(real)


cdef inline void pass_users(
    const product* m, size start, size stop, const real* block, real* out, real* squares
) noexcept nogil:
    """out -= X[start:stop, written]' X[start:stop, read] block"""
    cdef const int64_t* spans = m.spans + 4 * start
    cdef size count = stop - start
    if real is float:
        pass_users_f(m.nodes, <float*>m.values, m.n_entries, spans, count, block, out, squares)
    else:
        pass_users_d(m.nodes, <double*>m.values, m.n_entries, spans, count, block, out, squares)


cdef inline void subtract_product(
    const product* m, size start, size stop, const real* block, real* out
) noexcept nogil:
    cdef real unused[MAX_BLOCK]
    memset(unused, 0, sizeof(unused))
    pass_users(m, start, stop, block, out, &unused[0])


cdef int conjugate_gradients(
    const tail_system* tail, real* solution, real* residual, real* work, const real* known_size,
    size own_row, size n_own,
) noexcept nogil:
    """Improve a block of solutions, given their residuals. Returns the steps, or -1 if it gave up.

    A column is done once its error is a small share of its largest entry, or of `known_size` if
    that is larger. Column c < n_own has a diagonal entry of the inverse, in row own_row + c. That
    is no weight, and far larger than the weights, so it is summed apart.
    """
    cdef size c, at, n = tail.n_items, width = block_width(work)
    cdef real* direction = work
    cdef real* image = work + n * width  # minus the matrix times the direction
    cdef const real* jacobi = <real*>tail.jacobi
    cdef real own[MAX_BLOCK]
    cdef real kept[MAX_BLOCK]
    cdef real length[MAX_BLOCK]
    cdef real energy[MAX_BLOCK]
    cdef real norm[MAX_BLOCK]
    cdef real last_norm[MAX_BLOCK]
    cdef real error[MAX_BLOCK]
    cdef real largest[MAX_BLOCK]
    cdef int n_steps = 0
    cdef double allowed
    cdef bint done
    memset(work, 0, 2 * n * BLOCK_BYTES)
    for c in range(width):
        own[c] = length[c] = last_norm[c] = 0
    while True:  # the first round has length 0, and only measures the residual
        for c in range(n_own):
            at = (own_row + c) * width + c
            own[c] += solution[at] + length[c] * direction[at]
            solution[at] = -length[c] * direction[at]
        if real is float:
            take_step_f(
                n, jacobi, <float*>tail.bound, length, direction, image, solution, residual,
                norm, error, largest,
            )
        else:
            take_step_d(
                n, jacobi, <double*>tail.bound, length, direction, image, solution, residual,
                norm, error, largest,
            )
        done = True
        for c in range(width):
            # Errors in weights below 1e-15 do not count. A norm of 0 has underflowed.
            allowed = tail.tolerance * max(largest[c], known_size[c]) + 1e-16 * own[c]
            done &= error[c] <= allowed or norm[c] == 0
            kept[c] = norm[c] / last_norm[c] if last_norm[c] > 0 else 0
            last_norm[c] = norm[c]
        if done or n_steps == tail.max_steps:
            break
        n_steps += 1
        if real is float:
            turn_direction_f(
                n, jacobi, <float*>tail.shift, kept, residual, direction, image, energy
            )
        else:
            turn_direction_d(
                n, jacobi, <double*>tail.shift, kept, residual, direction, image, energy
            )
        pass_users(&tail.users, 0, tail.users.n_users, direction, image, &energy[0])
        for c in range(width):
            length[c] = norm[c] / energy[c] if energy[c] > 0 else 0
    for c in range(n_own):
        solution[(own_row + c) * width + c] = own[c]
    return n_steps if done else -1


cdef inline void copy_columns(
    const real* block, size n_rows, size count, real* out, size stride
) noexcept nogil:
    """out[:n_rows, :count] = block[:n_rows, :count]"""
    cdef size i, width = block_width(block)
    for i in range(n_rows):
        if count == width:
            prefetch(out + min(i + 16, n_rows - 1) * stride)
            prefetch(out + min(i + 16, n_rows - 1) * stride + width - 1)
            memcpy(out + i * stride, block + i * width, BLOCK_BYTES)
        else:
            memcpy(out + i * stride, block + i * width, count * sizeof(real))


def solve_core_columns(
    tail, links, core_rows, size first, real[:, :] solved, real[:, ::1] core, double tolerance,
    int max_steps, real[:, ::1] scratch,
):
    """Eliminate the tail from the columns of the core that begin at `first`.

    With L the tail's rows of those columns, `solved` becomes -inverse(T) L. The columns of the
    Schur complement, less its diagonal terms, go to the lower triangle of `core`. Returns the steps
    that each block took.
    """
    cdef tail_system system = borrow_tail(tail, sizeof(real), tolerance, max_steps)
    cdef product to_tail = borrow_product(links, sizeof(real))
    cdef product to_core = borrow_product(core_rows, sizeof(real))
    cdef size b, width = block_width(&core[0, 0]), count = solved.shape[1]
    cdef size stride = solved.strides[0] // <size>sizeof(real)
    result = np.empty((count + width - 1) // width, np.int32)
    cdef int32_t[::1] steps = result
    cdef int n_threads = scratch.shape[0]
    for b in prange(steps.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        steps[b] = solve_core_block(
            &system, &to_tail, &to_core, first + b * width, min(width, count - b * width),
            &solved[0, b * width], stride, &core[0, 0], core.shape[0],
            <real*>aligned(&scratch[threadid(), 0]),
        )
    return result


cdef int solve_core_block(
    const tail_system* tail, const product* links, const product* core_rows, size first, size count,
    real* solved, size stride, real* core, size n_core, real* scratch,
) noexcept nogil:
    cdef size c, i, stop, user = 0, width = block_width(core), n_nodes = n_core + tail.n_items
    cdef real* solution = scratch
    cdef real* residual = solution + n_nodes * width
    cdef real* work = residual + n_nodes * width
    cdef double* sums = <double*>work
    cdef real no_size[MAX_BLOCK]
    cdef unsigned mode = flush_denormals()
    memset(no_size, 0, sizeof(no_size))
    memset(scratch, 0, 2 * n_nodes * BLOCK_BYTES)
    for c in range(count):
        solution[(first + c) * width + c] = 1
    subtract_product(links, 0, links.n_users, solution, residual)
    cdef int n_steps = conjugate_gradients(
        tail, solution + n_core * width, residual + n_core * width, work, &no_size[0], 0, 0
    )
    copy_columns(solution + n_core * width, tail.n_items, count, solved, stride)

    # The Schur complement's columns are the core's rows of K times the solution.
    memset(sums, 0, n_core * width * sizeof(double))
    while user < core_rows.n_users:
        stop = min(user + USERS_PER_SUM, core_rows.n_users)
        subtract_product(core_rows, user, stop, solution, residual)
        for i in range(first * width, n_core * width):
            sums[i] -= residual[i]
            residual[i] = 0
        user = stop
    for i in range(first, n_core):
        for c in range(count):
            core[i * n_core + first + c] = <real>sums[i * width + c]
    restore_denormals(mode)
    return n_steps


def solve_tail_columns(
    tail, links, size first, const real[:, :] of_users, const real[:, :] of_items,
    real[:, :] solved, double tolerance, int max_steps, real[:, ::1] scratch,
):
    """Write the tail's rows of some columns of the inverse to `solved`, given their other rows.

    The columns are those of the tail's items from `first` on. Each has one row in `of_users` and in
    `of_items`, with its entries for the nodes before the tail. Returns the steps of each block.
    """
    cdef tail_system system = borrow_tail(tail, sizeof(real), tolerance, max_steps)
    cdef product to_tail = borrow_product(links, sizeof(real))
    cdef size b, width = block_width(&solved[0, 0]), count = solved.shape[1]
    cdef size itemsize = sizeof(real)
    result = np.empty((count + width - 1) // width, np.int32)
    cdef int32_t[::1] steps = result
    cdef int n_threads = scratch.shape[0]
    for b in prange(steps.shape[0], nogil=True, schedule="dynamic", num_threads=n_threads):
        steps[b] = solve_tail_block(
            &system, &to_tail, first + b * width, min(width, count - b * width),
            &of_users[b * width, 0], of_users.shape[1], of_users.strides[0] // itemsize,
            &of_items[b * width, 0], of_items.shape[1], of_items.strides[0] // itemsize,
            &solved[0, b * width], solved.strides[0] // itemsize,
            <real*>aligned(&scratch[threadid(), 0]),
        )
    return result


cdef inline void rows_to_block(
    const real* matrix, size count, size length, size stride, real* block
) noexcept nogil:
    """block[:length, :count] = matrix[:count, :length].T"""
    cdef const real* rows[MAX_BLOCK]
    cdef size c
    for c in range(count):
        rows[c] = matrix + c * stride
    turn(&rows[0], <real*>NULL, count, length, block, block_width(block))


cdef int solve_tail_block(
    const tail_system* tail, const product* links, size first, size count,
    const real* of_users, size n_users, size users_stride,
    const real* of_items, size n_items, size items_stride,
    real* solved, size stride, real* scratch,
) noexcept nogil:
    cdef size c, i, width = block_width(solved), n_known = n_users + n_items
    cdef size n_nodes = n_known + tail.n_items
    cdef real* solution = scratch
    cdef real* residual = solution + n_nodes * width
    cdef real entry, guess
    cdef real known_size[MAX_BLOCK]
    cdef unsigned mode = flush_denormals()
    if count < width:
        memset(solution, 0, n_known * BLOCK_BYTES)
    memset(solution + n_known * width, 0, tail.n_items * BLOCK_BYTES)
    memset(residual + n_known * width, 0, tail.n_items * BLOCK_BYTES)
    rows_to_block(of_users, count, n_users, users_stride, solution)
    rows_to_block(of_items, count, n_items, items_stride, solution + n_users * width)
    memset(known_size, 0, sizeof(known_size))
    for i in range(n_users, n_known):
        for c in range(width):
            entry = solution[i * width + c]
            known_size[c] = max(max(entry, -entry), known_size[c])
    for c in range(count):  # a guess for the diagonal entry saves the first step
        guess = (<real*>tail.jacobi)[first + c]
        solution[(n_known + first + c) * width + c] = guess
        residual[(n_known + first + c) * width + c] = 1 - (<real*>tail.ridge)[first + c] * guess
    subtract_product(links, 0, links.n_users, solution, residual)
    cdef int n_steps = conjugate_gradients(
        tail, solution + n_known * width, residual + n_known * width, residual + n_nodes * width,
        &known_size[0], first, count,
    )
    i = n_known + first
    copy_columns(solution + i * width, n_nodes - i, count, solved + first * stride, stride)
    restore_denormals(mode)
    return n_steps
