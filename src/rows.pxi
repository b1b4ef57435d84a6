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


def transpose(rows, const int32_t[::1] labels, int n_threads):
    """The arrays of the transpose. An entry's new column is its label, or else its old row."""
    cdef csr m = borrow(rows)
    cdef size n = rows.n_columns, n_entries = m.indptr[m.n_rows], t, j, p, total = 0
    cdef const int64_t[::1] firsts = np.append(
        np.searchsorted(rows.indptr, np.arange(n_threads) * n_entries // n_threads), m.n_rows
    ).astype(np.int64)
    cdef int64_t[:, ::1] cursors = np.zeros((n_threads, n + 8), np.int64)
    result = np.empty(n + 1, np.int64), np.empty(n_entries, np.int32), None
    if m.values:
        result = *result[:2], np.empty(n_entries)
    cdef csr out = borrow(result)
    with nogil:
        for t in prange(n_threads, num_threads=n_threads):
            for p in range(m.indptr[firsts[t]], m.indptr[firsts[t + 1]]):
                cursors[t, m.indices[p]] += 1
    for j in range(n):
        (<int64_t*>out.indptr)[j] = total
        for t in range(n_threads):
            cursors[t, j], total = total, total + cursors[t, j]
    (<int64_t*>out.indptr)[n] = total
    cdef const int32_t* names = NULL if labels is None else &labels[0]
    for t in prange(n_threads, nogil=True, num_threads=n_threads):
        deal(m, firsts[t], firsts[t + 1], names, &cursors[t, 0], out)
    return result


cdef void deal(
    csr m, size start, size stop, const int32_t* labels, int64_t* cursors, csr out
) noexcept nogil:
    cdef size u, p, q
    for u in range(start, stop):
        for p in range(m.indptr[u], m.indptr[u + 1]):
            q = cursors[m.indices[p]]
            cursors[m.indices[p]] = q + 1
            (<int32_t*>out.indices)[q] = labels[p] if labels else <int32_t>u
            if m.values:
                (<double*>out.values)[q] = m.values[p]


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


def keep_entries(rows, kept):
    """The arrays of the entries at which a boolean array is true."""
    cdef csr m = borrow(rows)
    cdef const uint8_t* mask = <uint8_t*>address(kept, 1)
    cdef size u, p, count = 0, total = np.count_nonzero(kept)
    indptr, indices = np.zeros(m.n_rows + 1, np.int64), np.empty(total, np.int32)
    result = indptr, indices, np.empty(total) if m.values else None
    cdef csr out = borrow(result)
    with nogil:
        for u in range(m.n_rows):
            for p in range(m.indptr[u], m.indptr[u + 1]):
                if count < total:  # the next entry overwrites one that is not kept
                    (<int32_t*>out.indices)[count] = m.indices[p]
                    if m.values:
                        (<double*>out.values)[count] = m.values[p]
                    count += mask[p] != 0
            (<int64_t*>out.indptr)[u + 1] = count
    return result


def find_entries(rows, const int32_t[::1] users, const int32_t[::1] columns):
    """The position of each (user, column) among the entries, or -1. User -1 has none."""
    cdef csr m = borrow(rows)
    result = np.empty(users.shape[0], np.int64)
    cdef int64_t[::1] found = result
    cdef size p
    with nogil:
        for p in range(users.shape[0]):
            found[p] = entry_of(&m, users[p], columns[p]) if users[p] >= 0 else -1
    return result


def tidy_rows(rows):
    """Sort each row in place, summing repeats and dropping negative columns. Returns the entries
    that are left."""
    cdef csr m = borrow(rows)
    cdef size u, start = 0, stop, kept = 0, n = rows[3], n_words = n // 64 + 1
    cdef uint64_t* bits = NULL
    for u in range(m.n_rows):
        if not bits and is_long(m.indptr[u + 1] - m.indptr[u], n_words):
            scratch = np.empty(n_words + (n if m.values else 0))
            bits = <uint64_t*>address(scratch, 8)
            memset(bits, 0, 8 * n_words)
    with nogil:
        for u in range(1, m.n_rows + 1):
            stop = m.indptr[u]
            if is_long(stop - start, n_words):
                kept = tidy_by_bits(m, start, stop, kept, bits, n_words)
            else:
                kept = tidy_by_insertion(m, start, stop, kept)
            start, (<int64_t*>m.indptr)[u] = stop, kept
    return kept


cdef inline bint is_long(size count, size n_words) noexcept nogil:
    return count * count > 2 * n_words


cdef inline size tidy_by_bits(
    csr m, size start, size stop, size kept, uint64_t* bits, size n_words
) noexcept nogil:
    """`bits` is all zeros between rows, and is followed by room for a sum per column."""
    cdef double* sums = <double*>(bits + n_words)
    cdef size p, j, group
    cdef uint64_t filled, word
    if m.values:
        for p in range(start, stop):
            sums[max(m.indices[p], 0)] = 0
    for p in range(start, stop):
        j = m.indices[p]
        if j >= 0:
            bits[j >> 6] |= <uint64_t>1 << (j & 63)
            if m.values:
                sums[j] += m.values[p]
    for group in range((n_words + 63) // 64):
        filled = 0  # found without branches, which would be guesses
        for p in range(min(64, n_words - 64 * group)):
            filled |= <uint64_t>(bits[64 * group + p] != 0) << p
        while filled:
            p = 64 * group + lowest_bit(filled)
            word, bits[p], filled = bits[p], 0, filled & filled - 1
            while word:
                j, word = 64 * p + lowest_bit(word), word & word - 1
                (<int32_t*>m.indices)[kept] = <int32_t>j
                if m.values:
                    (<double*>m.values)[kept] = sums[j]
                kept += 1
    return kept


cdef inline size tidy_by_insertion(csr m, size start, size stop, size kept) noexcept nogil:
    cdef int32_t* indices = <int32_t*>m.indices
    cdef double* values = <double*>m.values
    cdef size p, q, r, first = kept
    cdef int32_t column
    cdef double value
    for p in range(start, stop):
        column, value, q = indices[p], value_at(&m, p), kept
        while q > first and indices[q - 1] > column:
            q -= 1
        if q > first and indices[q - 1] == column:
            if values:
                values[q - 1] += value
        elif column >= 0:
            for r in range(kept, q, -1):
                indices[r] = indices[r - 1]
                if values:
                    values[r] = values[r - 1]
            indices[q], kept = column, kept + 1
            if values:
                values[q] = value
    return kept


def first_entries(rows, size column, int n_threads):
    """The position of each row's first entry at or after this column, or else of the row's end."""
    cdef csr m = borrow(rows)
    result = np.empty(m.n_rows, np.int64)
    cdef int64_t[::1] found = result
    cdef size u, p
    for u in prange(m.n_rows, nogil=True, schedule="static", num_threads=n_threads):
        p = locate(&m, u, column)
        found[u] = p + (p < m.indptr[u + 1] and m.indices[p] < column)
    return result
