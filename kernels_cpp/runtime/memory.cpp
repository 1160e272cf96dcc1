#include "runtime/memory.h"

#include <cstdint>
#include <memory>
#include <new>
#include <vector>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace kp::runtime {
namespace {

constexpr std::align_val_t kCacheLine{64};
constexpr size_t kLargestKeptScratch = size_t{16} << 20;

#if defined(__linux__)
constexpr size_t kHugePage = size_t{2} << 20;

size_t round_to_huge_page(size_t value) { return (value + kHugePage - 1) & ~(kHugePage - 1); }

// Mapped, so that it starts on a huge page and goes back to the system when it is freed.
void* allocate(size_t bytes) {
  if (bytes < kHugePage) return ::operator new(bytes, kCacheLine);
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  const size_t kept = round_to_huge_page(bytes);
  void* mapping = mmap(nullptr, kept + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const size_t address = reinterpret_cast<uintptr_t>(mapping), lead = round_to_huge_page(address) - address;
  char* start = static_cast<char*>(mapping) + lead;
  if (lead) munmap(mapping, lead);
  munmap(start + kept, kHugePage - lead);
  madvise(start, bytes & ~(kHugePage - 1), MADV_HUGEPAGE);  // whole ones only: no memory is wasted
  return start;
}

void deallocate(void* data, size_t bytes) {
  if (bytes < kHugePage) return ::operator delete(data, kCacheLine);
  munmap(data, round_to_huge_page(bytes));
}
#else
void* allocate(size_t bytes) { return ::operator new(bytes, kCacheLine); }
void deallocate(void* data, size_t) { ::operator delete(data, kCacheLine); }
#endif

struct ScratchStack {
  std::vector<std::unique_ptr<Buffer>> buffers;
  size_t in_use = 0;
};
thread_local ScratchStack scratch;

}  // namespace

Buffer::Buffer(size_t bytes) : size_(bytes), data_(allocate(bytes)) {}
Buffer::~Buffer() { deallocate(data_, size_); }

void* acquire_scratch(size_t bytes) noexcept try {
  ScratchStack& stack = scratch;
  if (stack.in_use == stack.buffers.size()) stack.buffers.emplace_back();
  std::unique_ptr<Buffer>& buffer = stack.buffers[stack.in_use];
  if (!buffer || buffer->size() < bytes) {
    buffer.reset();
    buffer = std::make_unique<Buffer>(bytes);
  }
  ++stack.in_use;
  return buffer->data();
} catch (const std::bad_alloc&) {
  return nullptr;
}

void release_scratch() noexcept {
  ScratchStack& stack = scratch;
  std::unique_ptr<Buffer>& buffer = stack.buffers[--stack.in_use];
  if (buffer->size() > kLargestKeptScratch) buffer.reset();
}

}  // namespace kp::runtime
