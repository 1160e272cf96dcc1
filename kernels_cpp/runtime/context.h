#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "kernelpick/abi.h"

namespace kp::runtime {

struct LogRecord {
  kp_log_level level;
  const char* file;
  int line;
  std::string message;
};

// What the threads of one call share. Workers never take the GIL, so what they have to say waits
// here for the caller.
struct Context {
  int threads = 1;
  bool spin = false;  // whether workers spin for a while before they sleep
  std::mutex mutex;   // guards what follows
  std::vector<LogRecord> log;
  std::string failure;
};

// The call that this thread works for, or null.
inline thread_local Context* current_context = nullptr;

// The services behind kp::host.
kp_host& services();

}  // namespace kp::runtime
