#include "runtime/context.h"

#include <new>

#include "runtime/memory.h"
#include "runtime/pool.h"

namespace kp::runtime {
namespace {

// Drops a message for which there is no call to report it, or no memory.
template <class Change>
void tell_caller(const Change& change) noexcept try {
  if (Context* context = current_context) {
    const std::lock_guard lock(context->mutex);
    change(*context);
  }
} catch (const std::bad_alloc&) {
}

void log(kp_log_level level, const char* file, int line, const char* message) {
  tell_caller([&](Context& context) { context.log.push_back({level, file, line, message}); });
}

void fail(const char* message) {
  tell_caller([&](Context& context) { context.failure = message; });
}

kp_host table = {
    .size = sizeof(kp_host),
    .log_level = KP_WARNING,
    .l2_bytes = 512 << 10,
    .log = log,
    .fail = fail,
    .parallel_for = parallel_for,
    .acquire_scratch = acquire_scratch,
    .release_scratch = release_scratch,
};

}  // namespace

kp_host& services() { return table; }

}  // namespace kp::runtime
