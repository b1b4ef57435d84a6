# A minimum-degree elimination order for the graph of K = [[D, X'], [X, -I]].
#
# Nodes are the items, then the users. Eliminating a node joins its neighbours in a clique, its
# "pattern", which is also its column of L. Cliques are never expanded into edges: a live node's
# neighbours are its live original ones, and the patterns that have absorbed its eliminated ones.
# Degrees are refreshed only when a node's turn comes, and compared in steps of 9%.

cdef enum:
    N_BUCKETS = 256


cdef inline int bucket_of(size degree) noexcept nogil:
    return <int>degree if degree < 16 else <int>(8 * log2(<double>degree)) - 16


cdef class MinimumDegree:
    """Eliminates nodes while square * degree² + linear * degree < live nodes².

    Step s eliminates nodes[s], whose pattern is indices[indptr[s]:indptr[s + 1]]. The step that
    absorbs it is parents[s], or -1. Its tree of absorbed steps has heights[s] levels below it,
    and holds n_items_below[s] items and n_users_below[s] users.
    """

    cdef readonly int32_t[::1] nodes, indices, parents, heights, n_items_below, n_users_below
    cdef readonly int64_t[::1] indptr
    cdef readonly size n_steps, degree
    cdef readonly double work
    cdef csr by_user, by_item
    cdef object owners
    cdef double square, linear
    cdef size n_nodes, n_first
    cdef int32_t[::1] step_of, leaders, following, marks, children
    cdef int32_t heads[N_BUCKETS]
    cdef int32_t mark
    cdef int bucket

    def __init__(self, rows, transposed, double square, double linear, first):
        """The nodes in the range `first` go before all others."""
        self.owners = rows, transposed
        self.by_user, self.by_item = borrow(rows), borrow(transposed)
        self.square, self.linear = square, linear
        cdef size first_start = first.start, first_stop = first.stop
        self.n_first = len(first)
        self.n_nodes = n = self.by_user.n_rows + self.by_item.n_rows
        self.nodes, self.heights, self.n_items_below, self.n_users_below = np.zeros((4, n), "i4")
        self.leaders, self.following, self.marks, self.children = np.zeros((4, n), "i4")
        self.step_of, self.parents = np.full((2, n), -1, np.int32)
        self.indptr = np.zeros(n + 1, np.int64)
        self.indices = np.empty(len(rows.indices) + n, np.int32)
        memset(self.heads, -1, sizeof(self.heads))
        cdef size node, row
        cdef const csr* edges
        for node in range(self.n_nodes - 1, -1, -1):
            edges = self.edges(node, &row)
            if first_start <= node < first_stop:
                self.enqueue(node, 0)
            else:
                self.enqueue(node, bucket_of(1 + edges.indptr[row + 1] - edges.indptr[row]))

    cdef inline const csr* edges(self, size node, size* row) noexcept nogil:
        row[0] = node if node < self.by_item.n_rows else node - self.by_item.n_rows
        return &self.by_item if node < self.by_item.n_rows else &self.by_user

    cdef inline void enqueue(self, size node, int bucket) noexcept nogil:
        self.following[node], self.heads[bucket] = self.heads[bucket], <int32_t>node

    cdef inline int32_t leader(self, int32_t step) noexcept nogil:
        """The step whose pattern has absorbed this one's, by union-find."""
        while self.leaders[step] != step:
            self.leaders[step] = self.leaders[self.leaders[step]]
            step = self.leaders[step]
        return step

    cdef size gather(self, size node, size limit, size* n_children) noexcept nogil:
        """Write the node's neighbours after the last pattern, but give up beyond `limit`."""
        cdef size row, p, q, count = 0
        cdef const csr* edges = self.edges(node, &row)
        cdef size shift = self.by_item.n_rows if edges == &self.by_item else 0
        cdef int32_t* out = &self.indices[self.indptr[self.n_steps]]
        cdef int32_t* marks = &self.marks[0]
        cdef const int32_t* patterns = &self.indices[0]
        cdef int32_t other, step, mark = self.mark + 1
        self.mark = marks[node] = mark
        n_children[0] = 0
        for p in range(edges.indptr[row], edges.indptr[row + 1]):
            other = <int32_t>(edges.indices[p] + shift)
            self.work += 2
            if self.step_of[other] < 0:
                out[count] = other
                count += marks[other] != mark
                marks[other] = mark
                continue
            step = self.leader(self.step_of[other])
            if marks[self.nodes[step]] == mark:
                continue
            marks[self.nodes[step]] = mark
            self.children[n_children[0]] = step
            n_children[0] += 1
            self.work += 16 + self.indptr[step + 1] - self.indptr[step]
            for q in range(self.indptr[step], self.indptr[step + 1]):
                out[count] = other = patterns[q]
                count += marks[other] != mark
                marks[other] = mark
            if count > limit:
                break
        return count

    cdef void eliminate(self, size node, size degree, size n_children) noexcept nogil:
        cdef int32_t child, step = <int32_t>self.n_steps
        cdef size c
        self.nodes[step], self.step_of[node], self.leaders[step] = <int32_t>node, step, step
        self.indptr[step + 1] = self.indptr[step] + degree
        self.n_items_below[step] = node < self.by_item.n_rows
        self.n_users_below[step] = node >= self.by_item.n_rows
        for c in range(n_children):
            child = self.children[c]
            self.leaders[child] = self.parents[child] = step
            self.heights[step] = max(self.heights[step], self.heights[child] + 1)
            self.n_items_below[step] += self.n_items_below[child]
            self.n_users_below[step] += self.n_users_below[child]
        self.n_steps += 1

    cdef inline bint pays(self, double degree) noexcept nogil:
        cdef double live = self.n_nodes - (self.n_steps if self.bucket else self.n_first)
        return (self.square * degree + self.linear) * degree < live * live

    def run(self, double more_work):
        """Carry on for about this many entries read. False once no node is left that pays."""
        cdef double until = self.work + more_work
        cdef size node, degree, limit, n_children, used = self.indptr[self.n_steps]
        if self.indices.shape[0] - used < self.n_nodes:
            grown = np.empty(2 * used + self.n_nodes, np.int32)
            grown[:used] = self.indices[:used]
            self.indices = grown
        with nogil:
            while self.bucket < N_BUCKETS and self.n_steps < self.n_nodes - 1:
                if self.work > until:
                    break
                if self.indices.shape[0] - self.indptr[self.n_steps] < self.n_nodes:
                    break
                node = self.heads[self.bucket]
                if node < 0:
                    self.bucket += 1
                    while bucket_of(self.degree + 1) < self.bucket:
                        self.degree += 1
                    if not self.pays(self.degree):
                        self.bucket = N_BUCKETS
                    continue
                self.heads[self.bucket] = self.following[node]
                limit = 8 * self.degree + 64 if self.bucket else self.n_nodes
                degree = self.gather(node, limit, &n_children)
                if bucket_of(degree + 1) <= self.bucket or (not self.bucket and self.pays(degree)):
                    self.eliminate(node, degree, n_children)
                else:
                    self.enqueue(node, bucket_of(degree + 1))
        return self.bucket < N_BUCKETS and self.n_steps < self.n_nodes - 1
