"""What the processor and the OpenMP runtime offer."""

cdef extern from "cpu.h" nogil:
    bint HAS_AVX2, HAS_AVX512, HAS_OPENMP, workers_are_lost
    int omp_get_max_threads()
    void dismiss_workers()
    void survive_fork()

survive_fork()
has_openmp = HAS_OPENMP
instruction_sets = ("baseline",) + ("avx2",) * HAS_AVX2 + ("avx512",) * HAS_AVX512


def openmp_threads():
    """The runtime's default, which follows the affinity, OMP_NUM_THREADS and threadpoolctl."""
    return omp_get_max_threads()


def openmp_can_start_threads():
    """False in a forked child whose runtime still counts on the workers of the parent."""
    return not workers_are_lost


def stop_openmp_threads():
    """End this thread's idle workers, which would otherwise spin beside those of BLAS."""
    with nogil:
        dismiss_workers()
