# Filters and top-k. Every way of scoring ends in `offer`.
#
# A user's shortlist takes up to 2k entries, and is then cut to the best k by quickselect. Unlike
# a heap, that costs the same per entry for any k, and touches memory in order.

# `place` is the item's position in the tie order: of two equal scores, the lower place wins.
ctypedef struct entry:
    double score
    int64_t place

ctypedef struct shortlists:
    entry* entries         # 2k per user
    double* bars           # per user, the k-th best score at the last cut
    int32_t* bar_places    # and its place
    int32_t* counts
    size k
    const int32_t* order   # the items that may be recommended, by place
    size n_allowed
    const int32_t* places  # per item; negative for an item that nobody may get
    csr seen
    csr excluded
    bint not_finite


cdef inline bint worse(entry a, entry b) noexcept nogil:
    return (a.score < b.score) | ((a.score == b.score) & (a.place > b.place))


cdef inline bint below_bar(const shortlists* h, size u, entry new) noexcept nogil:
    return worse(new, entry(h.bars[u], h.bar_places[u]))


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


cdef void sort_entries(entry* entries, size count) noexcept nogil:
    cdef size split
    while count > 1:
        split = partition(entries, count)
        sort_entries(entries, split)
        entries, count = entries + split + 1, count - split - 1


cdef void cut_to_k(shortlists* h, size u) noexcept nogil:
    cdef entry* entries = h.entries + 2 * h.k * u
    cdef size low = 0, high = h.counts[u], split = 0
    if high <= h.k:
        return
    while high - low > 1:
        split = low + partition(entries + low, high - low)
        low, high = (split + 1, high) if split < h.k - 1 else (low, split)
        if split == h.k - 1:
            break
    h.counts[u] = <int32_t>h.k
    h.bars[u], h.bar_places[u] = entries[h.k - 1].score, <int32_t>entries[h.k - 1].place


cdef inline bint contains(const csr* m, size u, size item) noexcept nogil:
    return m.indptr and entry_of(m, u, item) >= 0


cdef inline void offer(shortlists* h, size u, size item, double score, bint filter) noexcept nogil:
    cdef entry new = entry(score, h.places[item])
    if new.place < 0 or below_bar(h, u, new):
        return
    if filter and (contains(&h.seen, u, item) or contains(&h.excluded, u, item)):
        return
    if not score < INFINITY:
        h.not_finite = True
        return
    h.entries[2 * h.k * u + h.counts[u]] = new
    h.counts[u] += 1
    if h.counts[u] == 2 * h.k:
        cut_to_k(h, u)


cdef inline void strike(const csr* m, size u, real* scores) noexcept nogil:
    cdef size p
    if m.indptr:
        for p in range(m.indptr[u], m.indptr[u + 1]):
            scores[m.indices[p]] = -INFINITY


cdef void offer_row(shortlists* h, size u, real* scores, size n_items) noexcept nogil:
    """Offer every item. The scores are overwritten."""
    cdef size width = panel_width(scores), j = 0, p
    cdef uint64_t hits
    cdef double bar
    strike(&h.seen, u, scores)
    strike(&h.excluded, u, scores)
    for p in range(min(h.n_allowed, 6 * h.k)):  # the popular items raise the bar soonest
        offer(h, u, h.order[p], scores[h.order[p]], False)
        scores[h.order[p]] = -INFINITY
    cut_to_k(h, u)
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
    shortlists* h, size u, size k, int32_t* items, real* scores
) noexcept nogil:
    cdef entry* entries = h.entries + 2 * h.k * u
    cdef size r
    cut_to_k(h, u)
    sort_entries(entries, h.counts[u])
    for r in range(h.counts[u]):
        items[r], scores[r] = h.order[entries[r].place], <real>(entries[r].score + 0.0)  # not -0
    for r in range(h.counts[u], k):
        items[r], scores[r] = -1, -INFINITY


cdef class Selection:
    """Each user's k best items so far, less that user's rows of `seen` and `excluded`."""

    cdef shortlists h
    cdef size n_users
    cdef object owners

    def __cinit__(self, size n_users, size k, order, places, seen, excluded):
        cdef size p
        self.h.order, self.h.n_allowed = <int32_t*>address(order, 4), len(order)
        self.owners = order, places, seen, excluded
        self.n_users, self.h.k, self.h.places = n_users, k, <int32_t*>address(places, 4)
        self.h.seen, self.h.excluded = borrow(seen), borrow(excluded)
        self.h.entries = <entry*>PyMem_Malloc(n_users * (2 * k * sizeof(entry) + 16))
        if not self.h.entries:
            raise MemoryError
        self.h.bars = <double*>(self.h.entries + 2 * k * n_users)
        self.h.bar_places = <int32_t*>(self.h.bars + n_users)
        self.h.counts = self.h.bar_places + n_users
        for p in range(n_users):
            self.h.bars[p], self.h.bar_places[p], self.h.counts[p] = -INFINITY, -1, 0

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

    def drain(self, items, scores, int n_threads):
        """Write the items, best first and padded."""
        cdef size u, k = items.shape[1], itemsize = scores.itemsize
        cdef int32_t* out = <int32_t*>address(items, 4)
        cdef void* data = address(scores, itemsize)
        if self.h.not_finite:
            raise ValueError("a score is NaN or infinite: the weights must be finite numbers")
        for u in prange(self.n_users, nogil=True, schedule="static", num_threads=n_threads):
            if itemsize == 4:
                drain_user(&self.h, u, k, out + u * k, <float*>data + u * k)
            else:
                drain_user(&self.h, u, k, out + u * k, <double*>data + u * k)
