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
   Dismissing them first makes both sides start new ones. LLVM's runtime does this itself.
   Runtimes before GCC 9 cannot dismiss them, and the child must then stay on one thread. */
static int workers_are_lost = 0;

#if defined(_OPENMP) && defined(__GNUC__) && !defined(__clang__) && !defined(_WIN32)
#include <dlfcn.h>
#include <pthread.h>

enum { PAUSE_SOFT = 1 }; /* omp_pause_soft, which older headers lack */
static int (*pause_runtime)(int) = NULL;

static void dismiss_workers(void) {
    if (pause_runtime) pause_runtime(PAUSE_SOFT);
}

static void note_lost_workers(void) { workers_are_lost = !pause_runtime; }

/* If another library has loaded its own runtime globally, as PyTorch does, that one runs our
   loops. So the function is looked up in the runtime in use, not in the one that we link. */
static void survive_fork(void) {
    Dl_info runtime;
    if (dladdr((void *)omp_get_max_threads, &runtime)) {
        void *handle = dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        if (handle) pause_runtime = (int (*)(int))dlsym(handle, "omp_pause_resource_all");
    }
    pthread_atfork(dismiss_workers, NULL, note_lost_workers);
}
#else
static void dismiss_workers(void) {}
static void survive_fork(void) {}
#endif
