// Reads the emulated machine from the environment.
#include "tests/support/fakes/fake_machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <sstream>
#include <string_view>
#include <utility>

#include "tests/support/fakes/fake_cuda.h"

namespace coterie::fake {
namespace {

// Returns the GPUs among `candidates` that `list` names.
std::vector<int> SelectAmong(const std::vector<int>& candidates,
                             const std::string& list) {
  std::vector<int> selected;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    std::vector<int> matches;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (entry == std::to_string(i) ||
          (entry.starts_with("GPU-") &&
           UuidTextOf(candidates[i]).starts_with(entry)))
        matches.push_back(candidates[i]);
    }
    if (matches.size() != 1 || std::ranges::count(selected, matches[0]) != 0)
      break;
    selected.push_back(matches[0]);
  }
  return selected;
}

}  // namespace

Links MachineLinks() {
  constexpr std::pair<std::string_view, Links> kNames[] = {
      {"nvswitch", Links::kNvSwitch},
      {"nvlink", Links::kNvlink},
      {"nvlink_pairs", Links::kNvlinkPairs},
      {"pcie_switch", Links::kPcieSwitch},
      {"pcie_host_bridge", Links::kPcieHostBridge},
      {"pcie", Links::kPcie},
      {"none", Links::kNone}};
  const char* given = std::getenv("FAKE_CUDA_LINKS");
  if (given == nullptr) return Links::kNvSwitch;
  for (const auto& [name, links] : kNames) {
    if (name == given) return links;
  }
  std::fprintf(stderr, "fake GPU: FAKE_CUDA_LINKS is %s\n", given);
  std::abort();
}

int NumGpusOfMachine() { return NumberFromEnvironment("FAKE_CUDA_DEVICES", 1); }

std::vector<int> GpusOfContainer() {
  std::vector<int> gpus(NumGpusOfMachine());
  std::iota(gpus.begin(), gpus.end(), 0);
  if (const char* list = std::getenv("FAKE_CUDA_CONTAINER"))
    gpus = SelectAmong(gpus, list);
  std::ranges::sort(gpus);
  return gpus;
}

std::vector<int> SelectGpus(const std::string& visible_devices) {
  return SelectAmong(GpusOfContainer(), visible_devices);
}

// The UUIDs are not in the order of the GPUs' numbers.
std::array<uint8_t, 16> UuidOf(int gpu) {
  std::array<uint8_t, 16> uuid = {};
  for (size_t i = 0; i < uuid.size(); ++i)
    uuid[i] = static_cast<uint8_t>(0x3a + (167 * gpu) + (37 * i));
  return uuid;
}

std::string UuidTextOf(int gpu) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string text = "GPU";
  const std::array<uint8_t, 16> uuid = UuidOf(gpu);
  for (size_t i = 0; i < uuid.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += {kDigits[uuid[i] / 16], kDigits[uuid[i] % 16]};
  }
  return text;
}

bool HaveNvlinkPath(int gpu, int other) {
  const Links links = MachineLinks();
  return links == Links::kNvSwitch || links == Links::kNvlink ||
         (links == Links::kNvlinkPairs && gpu / 2 == other / 2);
}

}  // namespace coterie::fake
