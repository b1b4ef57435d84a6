# The other instruction sets' builds have the same interface.

from collections.abc import Sequence
from typing import Any

from ease_native._data._csr import Rows
from ease_native._linalg._lagged import LaggedSums
from ease_native.typing import Array

def is_canonical(indptr: Array, indices: Array, n_columns: int) -> bool: ...
def count_columns(indices: Array, n_columns: int) -> Array: ...
def transpose(
    rows: Rows, labels: Array | None, n_threads: int
) -> tuple[Array, Array, Array | None]: ...
def take_rows(rows: Rows, positions: Array) -> tuple[Array, Array, Array | None]: ...
def find_entries(rows: Rows, users: Array, columns: Array) -> Array: ...
def look_up(keys: list[Any], positions: dict[Any, int], kind: type) -> Array | None: ...
def hash_slots(numbers: Array) -> Array: ...
def look_up_numbers(
    keys: list[Any] | Array, numbers: Array, slots: Array | None
) -> Array | None: ...
def factorize(keys: Array) -> tuple[Array, Array]: ...
def mark_least(indptr: Array, keys: Array, quotas: Array) -> Array: ...
def keep_entries(rows: Rows, kept: Array) -> tuple[Array, Array, Array | None]: ...
def tidy_rows(rows: Rows) -> int: ...
def gram_rows(
    rows: Rows, transposed: Rows, out: Array, start: int, stop: int, n_threads: int
) -> None: ...
def mirror(a: Array, start: int, stop: int, n_threads: int) -> None: ...
def spread(a: Array, sources: Array, out: Array, start: int, stop: int, n_threads: int) -> None: ...
def packed_add_gram(
    rows: Rows, transposed: Rows, sums: Array, start: int, stop: int, n_threads: int
) -> None: ...
def packed_add(
    terms: Array, places: Array, sums: Array, start: int, stop: int, n_threads: int
) -> None: ...
def unpack(
    sums: Array, sources: Array, out: Array, start: int, stop: int, n_threads: int
) -> None: ...
def packed_times(sums: Array, z: Array, out: Array, start: int, stop: int) -> None: ...
def symmetrize(
    a: Array, tolerance: float, start: int, stop: int, n_threads: int
) -> tuple[bool, bool]: ...
def drop_positive(a: Array, n_threads: int) -> None: ...
def dense_times(a: Array, z: Array, out: Array, n_threads: int) -> None: ...
def gram_times(rows: Rows, weights: Array | None, z: Array, n_threads: int) -> Array: ...

class Selection:
    k: int
    def __init__(
        self,
        n_users: int,
        k: int,
        order: Array,
        places: Array,
        seen: Rows | None,
        excluded: Rows | None,
        candidates: Rows | None,
    ) -> None: ...
    def set_boost(self, boost: Array, itemsize: int) -> None: ...
    def set_trend(self, trend: Any) -> None: ...
    def set_cap(
        self, groups: Array, n_groups: int, limit: int, members: Array, runs: Array, run_ends: Array
    ) -> None: ...
    def offer_scores(self, scores: Array, first_user: int, n_threads: int) -> None: ...
    def offer_pairs(self, scores: Rows, n_threads: int) -> None: ...
    def drain(self, items: Array, scores: Array, n_threads: int) -> None: ...
    def top_of(self, row: Array) -> tuple[Array, Array]: ...

def restrict_order(
    order: Array, n_items: int, allow: Array | None, deny: Array | None
) -> tuple[Array, Array]: ...
def score_pairs_by_user(
    histories: Rows, matrix: Array, pairs: Rows, out: Array, n_threads: int
) -> None: ...
def score_rows(
    histories: Rows, matrix: Array, scale: Array, out: Array, n_threads: int
) -> None: ...
def score_panels(
    histories: Rows,
    matrix: Array,
    scale: Array,
    items: Array,
    sources: Array | None,
    target: Selection | Array,
    skip: bool,
    n_threads: int,
) -> None: ...
def score_pairs(
    histories: Rows,
    matrix: Array,
    sources: Array,
    pairs: Rows,
    out: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> None: ...
def keep_largest(
    rows: Array, selection: Selection, items: Array, values: Array, n_threads: int
) -> None: ...
def choose_neighbors(
    rows: Rows,
    transposed: Rows,
    targets: Array,
    trust: Array,
    scale: Array,
    reach: int,
    chosen: Array,
    counts: Array,
    n_threads: int,
) -> None: ...
def place_block_rows(blocks: Rows, n_head: int) -> Array: ...
def deal_gram_rows(
    rows: Rows,
    transposed: Rows,
    wanted: Rows,
    members: Array,
    starts: Array,
    packed: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> None: ...
def solve_blocks(
    blocks: Rows,
    head: Array,
    packed: Array,
    starts: Array,
    heavy: Rows,
    ridge: Array,
    solutions: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> None: ...

class SparseWeights:
    def __init__(
        self, pattern: Rows, values: Array, excerpts: Sequence[tuple[Rows, Array, Array, Array]]
    ) -> None: ...
    def score(self, histories: Rows, out: Array, n_threads: int) -> None: ...
    def score_pairs(self, histories: Rows, pairs: Rows, out: Array, n_threads: int) -> None: ...
    def select(
        self, histories: Rows, selection: Selection, first_user: int, n_threads: int
    ) -> None: ...

class MinimumDegree:
    nodes: Any
    indptr: Any
    indices: Any
    parents: Any
    heights: Any
    n_items_below: Any
    n_users_below: Any
    n_steps: int
    degree: int
    work: float
    def __init__(
        self, rows: Rows, transposed: Rows, square: float, linear: float, first: range
    ) -> None: ...
    def run(self, more_work: float) -> bool: ...

def dense_lagged_rows(
    matrix: LaggedSums, out: Array, lower: bool, start: int, stop: int, n_threads: int
) -> None: ...
def sparse_lagged_rows(matrix: LaggedSums, items: Array, rows: Rows, n_threads: int) -> None: ...
def lagged_times(
    matrix: LaggedSums, z: Array, out: Array, start: int, stop: int, n_threads: int
) -> None: ...
def lagged_diagonal(
    matrix: LaggedSums, out: Array, start: int, stop: int, n_threads: int
) -> None: ...
def deal_lagged_rows(
    matrix: LaggedSums,
    wanted: Rows,
    members: Array,
    starts: Array,
    packed: Array,
    start: int,
    stop: int,
    n_threads: int,
) -> None: ...
def multiply_in_place(a: Array, transposed: Rows, n_threads: int) -> None: ...
def add_transposed_times(
    a: Array, z: Array, out: Array, largest: Array, n_threads: int
) -> None: ...
def count_with_pairs(rows: Rows, pairs: Rows) -> Array: ...
def write_with_pairs(rows: Rows, pairs: Rows, extended: Rows) -> None: ...
def eliminate_round(
    lower: Rows, transposed: Rows, edges: Rows, pivots: Array, start: int, stop: int, scratch: Array
) -> None: ...
def invert_round(
    lower: Rows,
    pivots: Array,
    entries: Array,
    diagonal: Array,
    start: int,
    stop: int,
    scratch: Array,
) -> None: ...
def sweep_to_core(lower: Rows, rhs: Rows, out: Rows, n_threads: int) -> None: ...
def sweep_from_core(
    lower: Rows,
    pivots: Array,
    item_nodes: Array,
    rhs: Rows,
    core: Array,
    scale: Array,
    out: Array,
    scratch: Array,
    singly: bool,
) -> None: ...
def add_own(
    histories: Rows, scale: Array | None, own: Array, out: Array, n_threads: int
) -> None: ...
def solve_core_columns(
    tail: Any,
    links: Any,
    core_rows: Any,
    first: int,
    solved: Array,
    core: Array,
    tolerance: float,
    max_steps: int,
    scratch: Array,
) -> Array: ...
def solve_tail_columns(
    tail: Any,
    links: Any,
    first: int,
    of_users: Array,
    of_items: Array,
    solved: Array,
    tolerance: float,
    max_steps: int,
    scratch: Array,
) -> Array: ...
def first_entries(rows: Rows, column: int, n_threads: int) -> Array: ...
def reorder(a: Array, sources: Array, n_threads: int) -> None: ...

block_bytes: int
panel_bytes: int
