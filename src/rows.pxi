# Checks and rearrangements of sparse rows.


def is_canonical(const int64_t[::1] indptr, const int32_t[::1] indices, size n_columns):
    """Whether these are CSR rows with rising columns, all in range. Trusts nothing."""
    cdef size u, p, n_rows = indptr.shape[0] - 1
    cdef int bad = n_rows < 0 or indptr[0] != 0 or indptr[n_rows] != indices.shape[0]
    with nogil:
        for u in range(n_rows):
            if bad or not indptr[u] <= indptr[u + 1] <= indices.shape[0]:
                bad = True
                break
            if indptr[u] < indptr[u + 1]:
                bad = indices[indptr[u]] < 0 or indices[indptr[u + 1] - 1] >= n_columns
                for p in range(indptr[u] + 1, indptr[u + 1]):
                    bad |= indices[p] <= indices[p - 1]
    return not bad


def count_columns(const int32_t[::1] indices, size n_columns):
    """np.bincount, without its int64 copy of the input."""
    result = np.zeros(n_columns, np.int64)
    cdef int64_t[::1] counts = result
    cdef size p
    with nogil:
        for p in range(indices.shape[0]):
            counts[indices[p]] += 1
    return result


def transpose(rows, int64_t[::1] cursor, int32_t[::1] indices, double[::1] values):
    """Deal the entries out to their columns; `cursor` comes in as each column's start."""
    cdef csr m = borrow(rows)
    cdef size u, p, q
    with nogil:
        for u in range(m.n_rows):
            for p in range(m.indptr[u], m.indptr[u + 1]):
                q = cursor[m.indices[p]]
                cursor[m.indices[p]] = q + 1
                indices[q] = <int32_t>u
                if m.values:
                    values[q] = m.values[p]


def take_rows(rows, positions):
    """The arrays of the rows at these positions. Row -1 is empty."""
    cdef csr m = borrow(rows)
    cdef size r, count, n = len(positions)
    cdef const int32_t* chosen = <int32_t*>address(positions, 4)
    new_indptr = np.empty(n + 1, np.int64)
    cdef int64_t* indptr = <int64_t*>address(new_indptr, 8)
    indptr[0] = 0
    for r in range(n):
        count = m.indptr[chosen[r] + 1] - m.indptr[chosen[r]] if chosen[r] >= 0 else 0
        indptr[r + 1] = indptr[r] + count
    new_indices = np.empty(indptr[n], np.int32)
    new_values = np.empty(indptr[n]) if m.values else None
    cdef int32_t* indices = <int32_t*>address(new_indices, 4)
    cdef double* values = <double*>address(new_values, 8)
    for r in range(n):
        count = indptr[r + 1] - indptr[r]
        if count:
            memcpy(indices + indptr[r], m.indices + m.indptr[chosen[r]], 4 * count)
            if m.values:
                memcpy(values + indptr[r], m.values + m.indptr[chosen[r]], 8 * count)
    return new_indptr, new_indices, new_values


def find_entries(rows, const int32_t[::1] users, const int32_t[::1] columns):
    """The position of each (user, column) among the entries, or -1."""
    cdef csr m = borrow(rows)
    result = np.empty(users.shape[0], np.int64)
    cdef int64_t[::1] found = result
    cdef size p
    with nogil:
        for p in range(users.shape[0]):
            found[p] = entry_of(&m, users[p], columns[p])
    return result


def look_up(list keys, dict positions, type kind):
    """Each key's position, or -1; None if some key is not exactly of this kind."""
    cdef size i, n = len(keys)
    result = np.empty(n, np.int32)
    cdef int32_t* found = <int32_t*>address(result, 4)
    for i in range(n):
        with cython.boundscheck(True):
            key = keys[i]
        if type(key) is not kind and key is not None:
            return None
        found[i] = positions.get(key, -1)
    return result


def tidy_rows(rows):
    """Sort each row in place, dropping repeats and negative columns. Returns the entries left."""
    cdef csr m = borrow(rows)
    cdef int64_t* indptr = <int64_t*>m.indptr
    cdef int32_t* indices = <int32_t*>m.indices
    cdef size u, p, start = 0, stop, kept = 0
    cdef int32_t previous
    with nogil:
        for u in range(1, m.n_rows + 1):
            stop, previous = indptr[u], -1
            sort_indices(indices + start, stop - start)
            for p in range(start, stop):
                if indices[p] > previous:
                    previous = indices[kept] = indices[p]
                    kept += 1
            start, indptr[u] = stop, kept
    return kept


cdef int compare_indices(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef inline void sort_indices(int32_t* a, size count) noexcept nogil:
    cdef size p, q
    cdef int32_t moving
    if count > 128:
        qsort(a, count, sizeof(int32_t), compare_indices)
        return
    for p in range(1, count):
        moving, q = a[p], p
        while q and a[q - 1] > moving:
            a[q] = a[q - 1]
            q -= 1
        a[q] = moving
