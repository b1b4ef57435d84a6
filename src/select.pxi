# Filters and top-k. Every way of scoring ends in `offer`.

# `place` is the item's position in the tie order: of two equal scores, the lower place wins.
ctypedef struct entry:
    double score
    int64_t place

ctypedef struct heaps:
    entry* entries         # k per user, the worst at the root
    double* bars           # each root's score, side by side for the scoring loops
    size k
    const int32_t* places  # per item; negative for an item that nobody may get
    csr seen
    csr excluded
    bint not_finite


cdef inline bint worse(entry a, entry b) noexcept nogil:
    return (a.score < b.score) | ((a.score == b.score) & (a.place > b.place))


cdef inline void replace_root(entry* heap, size k, entry new) noexcept nogil:
    cdef size at = 0, child = 1
    while child < k:
        if child + 1 < k:
            child += worse(heap[child + 1], heap[child])
        if not worse(heap[child], new):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = new


cdef inline bint contains(const csr* m, size u, size item) noexcept nogil:
    return m.indptr and m.indptr[u] < m.indptr[u + 1] and m.indices[locate(m, u, item)] == item


cdef inline void offer(heaps* h, size u, size item, double score, bint filter) noexcept nogil:
    cdef entry* heap = h.entries + u * h.k
    cdef entry new = entry(score, h.places[item])
    if new.place < 0 or worse(new, heap[0]):
        return
    if filter and (contains(&h.seen, u, item) or contains(&h.excluded, u, item)):
        return
    if not score < INFINITY:
        h.not_finite = True
        return
    replace_root(heap, h.k, new)
    h.bars[u] = heap[0].score


cdef inline void strike(const csr* m, size u, real* scores) noexcept nogil:
    cdef size p
    if m.indptr:
        for p in range(m.indptr[u], m.indptr[u + 1]):
            scores[m.indices[p]] = -INFINITY


cdef void offer_row(heaps* h, size u, real* scores, size n_items) noexcept nogil:
    """Offer every item. The scores are overwritten."""
    cdef size width = panel_width(scores), j = 0
    cdef uint64_t hits
    cdef double bar
    strike(&h.seen, u, scores)
    strike(&h.excluded, u, scores)
    while j + width <= n_items:
        # These items come in no useful order, so a score at the bar may still win its tie.
        bar = h.bars[u]
        hits = above(scores + j, bar - fabs(bar) * 1e-6 - 1e-37)
        while hits:
            offer(h, u, j + lowest_bit(hits), scores[j + lowest_bit(hits)], False)
            hits &= hits - 1
        j += width
    for j in range(j, n_items):
        offer(h, u, j, scores[j], False)


cdef inline void drain_user(
    heaps* h, size u, const int32_t* order, size k, int32_t* items, real* scores
) noexcept nogil:
    cdef entry* heap = h.entries + u * h.k
    cdef size r
    for r in range(h.k, k):
        items[r], scores[r] = -1, -INFINITY
    for r in range(h.k - 1, -1, -1):
        items[r] = order[heap[0].place] if heap[0].place >= 0 else -1
        scores[r] = <real>(heap[0].score + 0.0)  # no negative zeros
        replace_root(heap, r, heap[r])


cdef class Selection:
    """Each user's k best items so far, less that user's rows of `seen` and `excluded`."""

    cdef heaps h
    cdef size n_users
    cdef object owners

    def __cinit__(self, size n_users, size k, places, seen, excluded):
        cdef size p
        self.owners = places, seen, excluded
        self.n_users, self.h.k, self.h.places = n_users, k, <int32_t*>address(places, 4)
        self.h.seen, self.h.excluded = borrow(seen), borrow(excluded)
        self.h.entries = <entry*>PyMem_Malloc(n_users * (k * sizeof(entry) + sizeof(double)))
        if not self.h.entries:
            raise MemoryError
        self.h.bars = <double*>(self.h.entries + n_users * k)
        for p in range(n_users):
            self.h.bars[p] = -INFINITY
        for p in range(n_users * k):
            self.h.entries[p] = entry(-INFINITY, -1)

    def __dealloc__(self):
        PyMem_Free(self.h.entries)

    def offer_scores(self, scores, size first_user, int n_threads):
        """Offer every item to a run of users, from a row of scores each, which is overwritten."""
        cdef size u, n_users, n, itemsize = scores.itemsize
        cdef void* data = address(scores, itemsize)
        n_users, n = scores.shape
        for u in prange(n_users, nogil=True, schedule="dynamic", num_threads=n_threads):
            if itemsize == 4:
                offer_row(&self.h, first_user + u, <float*>data + u * n, n)
            else:
                offer_row(&self.h, first_user + u, <double*>data + u * n, n)

    def offer_pairs(self, scores, int n_threads):
        """Offer only the entries of a sparse users x items matrix of scores."""
        cdef csr m = borrow(scores)
        cdef size u, p
        for u in prange(m.n_rows, nogil=True, schedule="guided", num_threads=n_threads):
            for p in range(m.indptr[u], m.indptr[u + 1]):
                offer(&self.h, u, m.indices[p], m.values[p], True)

    def drain(self, order, items, scores, int n_threads):
        """Write the items, best first and padded."""
        cdef size u, k = items.shape[1], itemsize = scores.itemsize
        cdef const int32_t* by_place = <int32_t*>address(order, 4)
        cdef int32_t* out = <int32_t*>address(items, 4)
        cdef void* data = address(scores, itemsize)
        if self.h.not_finite:
            raise ValueError("a score is NaN or infinite: the weights must be finite numbers")
        for u in prange(self.n_users, nogil=True, schedule="static", num_threads=n_threads):
            if itemsize == 4:
                drain_user(&self.h, u, by_place, k, out + u * k, <float*>data + u * k)
            else:
                drain_user(&self.h, u, by_place, k, out + u * k, <double*>data + u * k)
