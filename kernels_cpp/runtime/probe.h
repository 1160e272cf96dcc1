// Collects raw facts about the CPU. All decoding is done by kernelpick.hal.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kp::runtime {

// A member is empty where the platform has no such thing.
struct Probe {
  std::string arch;
  std::vector<std::array<uint32_t, 6>> cpuid;  // leaf, subleaf, EAX, EBX, ECX, EDX
  std::map<std::string, uint64_t> words;       // XCR0, HWCAP and the like, by name
  std::map<std::string, std::string> sysctl;   // macOS: the keys that exist, as sysctl prints them
  std::vector<int> processor_features;         // Windows: where IsProcessorFeaturePresent is true
  std::vector<int> efficiency_classes;         // Windows: one for each logical CPU
  std::map<std::string, uint64_t> caches;      // Windows: the first CPU's, in bytes
};

// The keys are those to ask macOS for. Changes nothing in the process, and gives nothing on a
// platform that it does not know.
std::optional<Probe> probe(const std::vector<std::string>& number_keys,
                           const std::vector<std::string>& text_keys);

// Asks the OS to let this process use AMX's tile registers, and returns whether it may. From then on,
// signal stacks must be larger.
bool request_amx();

}  // namespace kp::runtime
