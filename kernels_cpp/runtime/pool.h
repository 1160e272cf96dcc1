#pragma once

#include <cstddef>

namespace kp::runtime {

// Runs task(state, 0) to task(state, count - 1), each once, on the caller and up to `threads - 1`
// workers, within the current call's limit. While the pool is busy, with another thread's call or an
// outer parallel-for, the caller runs them all. Tasks must not throw.
void parallel_for(ptrdiff_t count, int threads, void (*task)(void*, ptrdiff_t), void* state) noexcept;

}  // namespace kp::runtime
