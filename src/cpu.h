/* What the processor and the OpenMP runtime offer. Compiled for the baseline only. */
#if defined(__x86_64__) && !defined(_MSC_VER)
/* These builtins also check that the operating system saves the wide registers. */
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define HAS_AVX512                                                                       \
    (HAS_AVX2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") \
     && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
#else
#define HAS_AVX2 0
#define HAS_AVX512 0
#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#endif

/* A forked child would wait for ever on GNU OpenMP's workers, which it does not inherit.
   Dismissing them first makes both sides start new ones. LLVM's runtime does this itself. */
#if defined(_OPENMP) && defined(__GNUC__) && !defined(__clang__) && !defined(_WIN32)
#include <pthread.h>
static void dismiss_workers(void) { omp_pause_resource_all(omp_pause_soft); }
static void survive_fork(void) { pthread_atfork(dismiss_workers, NULL, NULL); }
#else
static void dismiss_workers(void) {}
static void survive_fork(void) {}
#endif
