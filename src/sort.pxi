# Sorting scores, or only a span of them, by the tie rule.

cdef enum:
    FEW_ENTRIES = 32
    MAX_DEALT = 4096  # entries, which are copied to the stack
    OCTAVES = 8

# `place` is the item's position in the tie order: of two equal scores, the lower place wins.
ctypedef struct entry:
    double score
    int64_t place


cdef inline bint worse(entry a, entry b) noexcept nogil:
    return (a.score < b.score) | ((a.score == b.score) & (a.place > b.place))


cdef inline size partition(entry* entries, size count) noexcept nogil:
    """Move the entries that beat a pivot before it, without branches. Returns its position."""
    cdef size p = (<uint64_t>(entries[0].place + count) * 2654435761U & 0xFFFFFFFFU) * count >> 32
    cdef size split = 0
    cdef entry moving, pivot = entries[p]
    entries[p] = entries[count - 1]
    for p in range(count - 1):
        moving = entries[p]
        entries[p] = entries[split]
        entries[split] = moving
        split += worse(pivot, moving)
    entries[count - 1] = entries[split]
    entries[split] = pivot
    return split


cdef inline void sort_few(entry* entries, size count) noexcept nogil:
    """Each entry goes after those that beat it. Counting them takes vectors, and no branches."""
    cdef double scores[FEW_ENTRIES]
    cdef double places[FEW_ENTRIES]
    cdef int32_t ranks[FEW_ENTRIES]
    cdef size p
    for p in range(count):
        scores[p], places[p] = entries[p].score, entries[p].place
    count_better(scores, places, count, ranks)
    for p in range(count):
        entries[ranks[p]] = entry(scores[p], <int64_t>places[p])


cdef void quicksort(entry* entries, size count, size start, size stop) noexcept nogil:
    cdef size split
    while count > FEW_ENTRIES and stop > 0:
        split = partition(entries, count)
        if start < split:
            quicksort(entries, split, start, stop)
        split += 1
        entries, count, start, stop = entries + split, count - split, start - split, stop - split
    if stop > 0:
        sort_few(entries, count)


cdef inline int32_t level(double height) noexcept nogil:
    """The bits of a positive float, which rise about as its logarithm."""
    cdef float rounded = <float>height
    cdef int32_t bits
    memcpy(&bits, &rounded, 4)
    return bits


cdef void bucket_sort(entry* entries, size count, size start, size stop) noexcept nogil:
    """Top scores crowd above the lowest of them, so the buckets widen with the height above it."""
    cdef entry copies[MAX_DEALT]
    cdef int32_t buckets[MAX_DEALT]
    cdef int32_t ends[MAX_DEALT]
    cdef size p, first = 0, n_buckets = OCTAVES
    cdef int32_t top = level(1 << OCTAVES) - 1, shift = 23  # the bits below the exponent
    cdef double low = INFINITY, high = -INFINITY, factor
    for p in range(count):
        low = low if low < entries[p].score else entries[p].score
        high = high if high > entries[p].score else entries[p].score
    if not 1e-300 < high - low < 1e300:
        quicksort(entries, count, start, stop)
        return
    while 4 * n_buckets < count:
        n_buckets, shift = 2 * n_buckets, shift - 1
    factor = ((1 << OCTAVES) - 1.5) / (high - low)
    memcpy(copies, entries, count * sizeof(entry))
    memset(ends, 0, 4 * (n_buckets + 1))
    for p in range(count):
        buckets[p] = (top - level(1 + (copies[p].score - low) * factor)) >> shift
    for p in range(count):
        ends[buckets[p] + 1] += 1
    for p in range(n_buckets):
        ends[p + 1] += ends[p]
    for p in range(count):
        entries[ends[buckets[p]]] = copies[p]
        ends[buckets[p]] += 1
    for p in range(n_buckets):
        if ends[p] <= start:
            first = ends[p]
        elif p + 1 == n_buckets or ends[p + 1] - first > 16:  # small buckets go together
            quicksort(entries + first, ends[p] - first, start - first, stop - first)
            first = ends[p]
            if first >= stop:
                break


cdef inline void sort_span(entry* entries, size count, size start, size stop) noexcept nogil:
    """Put those entries where a sort would, with the better ones before and the worse after."""
    if FEW_ENTRIES < count <= MAX_DEALT:
        bucket_sort(entries, count, start, stop)
    else:
        quicksort(entries, count, start, stop)


def mark_least(const int64_t[::1] indptr, const int64_t[::1] keys, const int64_t[::1] quotas):
    """A mask of each row's quota of entries with the least keys; of equal ones, the earliest."""
    result = np.zeros(keys.shape[0], bool)
    cdef uint8_t[::1] marks = result.view(np.uint8)
    cdef size u, p, count
    scratch = np.empty(np.diff(indptr).max(initial=0), "V16")
    cdef entry* entries = <entry*>address(scratch, sizeof(entry))
    with nogil:
        for u in range(quotas.shape[0]):
            count = indptr[u + 1] - indptr[u]
            for p in range(count):
                entries[p] = entry(-keys[indptr[u] + p], p)
            sort_span(entries, count, quotas[u] - 1, quotas[u])
            for p in range(quotas[u]):
                marks[indptr[u] + entries[p].place] = True
    return result
