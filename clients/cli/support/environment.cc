// Finds the plugin next to the program, and reads the machine's memory limits.
#include "clients/cli/support/environment.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <system_error>

#include "clients/cli/support/values.h"

namespace coterie::cli {

std::optional<std::string> FindNearProgram(
    const char* file, std::initializer_list<const char*> folders) {
  std::error_code error;
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return std::nullopt;
  for (const char* folder : folders) {
    const auto path = program.parent_path() / folder / file;
    if (std::filesystem::exists(path, error)) return path.lexically_normal();
  }
  return std::nullopt;
}

void SetDefaultVariable(const std::string& name, const std::string& value) {
  setenv(name.c_str(), GetVariable(name).value_or(value).c_str(), 1);
}

void PrepareEnvironment() {
  // The plugin is in the same folder, in the build tree, or under the same
  // prefix. A RUNPATH would not do: dlopen searches its caller's RUNPATH, and
  // under a sanitizer the caller is the sanitizer's runtime.
  if (const auto plugin =
          FindNearProgram("libcoterie.so", {".", "../../plugin", "../lib"}))
    SetDefaultVariable("COTERIE_PLUGIN", *plugin);
  // Ranks whose streams share a hardware queue would wait for each other.
  SetDefaultVariable("CUDA_DEVICE_MAX_CONNECTIONS", "32");
  // NCCL's mixing support adds branches to a graph, which can stall threads
  // that share a GPU. The command never overlaps a replay with other calls.
  if (GetVariable("NCCL_MULTI_RANK_GPU_ENABLE") == "1")
    SetDefaultVariable("NCCL_GRAPH_MIXING_SUPPORT", "0");
}

uint64_t AvailableMemory() {
  uint64_t available = std::numeric_limits<uint64_t>::max();
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    uint64_t kibibytes = 0;
    if (word == "MemAvailable:" && meminfo >> kibibytes) {
      available = kibibytes * 1024;
    }
  }
  // A container's limit, under either version of cgroups.
  for (const char* path : {"/sys/fs/cgroup/memory.max",
                           "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    uint64_t limit = 0;
    if (std::ifstream(path) >> limit) available = std::min(available, limit);
  }
  return available;
}

}  // namespace coterie::cli
