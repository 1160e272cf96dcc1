// Another library's OpenMP threads as a call's own, so that two pools do not spin against each other.
#pragma once

#include "runtime/context.h"

namespace kp::runtime {

// Two functions of a loaded OpenMP runtime. LLVM's and Intel's have GNU's interface too.
struct OpenMp {
  void (*parallel)(void (*work)(void*), void* state, unsigned threads, unsigned flags);  // GOMP_parallel
  int (*thread_number)();                                                                // omp_get_thread_num
};

// `openmp` must outlive the environment.
Environment on_openmp(const OpenMp& openmp, int threads, Sink* sink);

}  // namespace kp::runtime
