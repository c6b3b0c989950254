// The rules about argument structs and handles, tried on every function.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstring>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "coterie/coterie.hpp"
#include "tests/abi/first_sizes.h"
#include "tests/abi/sample_calls.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// A copy of a sample call's arguments that claims to have `size` bytes. It ends
// at a page that cannot be touched, with canaries in any gap that alignment
// leaves.
class FencedArgs {
 public:
  FencedArgs(const SampleCall& sample, size_t size)
      : pages_(static_cast<std::byte*>(
            mmap(nullptr, 2 * PageSize(), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        size_(std::max(size, sizeof(size_t))) {
    REQUIRE(pages_ != MAP_FAILED);
    REQUIRE(mprotect(fence(), PageSize(), PROT_NONE) == 0);
    std::fill(data(), fence(), kCanary);
    std::memcpy(data(), sample.args.data(),
                std::min(size_, sample.args.size()));
    std::memcpy(data(), &size, sizeof size);
  }
  FencedArgs(const FencedArgs&) = delete;
  FencedArgs& operator=(const FencedArgs&) = delete;
  ~FencedArgs() { munmap(pages_, 2 * PageSize()); }

  std::byte* data() const { return pages_ + (PageSize() - size_) / 8 * 8; }

  bool IsUntouchedFrom(size_t offset) const {
    return std::count(data() + offset, fence(), kCanary) ==
           fence() - (data() + offset);
  }

 private:
  static constexpr std::byte kCanary{0xa5};
  static size_t PageSize() { return sysconf(_SC_PAGESIZE); }
  std::byte* fence() const { return pages_ + PageSize(); }

  std::byte* pages_;
  size_t size_;
};

void CallWith(const SampleCall& sample, const FencedArgs& args) {
  sample.call(args.data());
  EXPECT_TRUE(args.IsUntouchedFrom(sample.args.size())) << sample.name;
  std::memcpy(sample.args.data(), args.data(), sample.args.size());
}

TEST(EveryFunction, StaysWithinStructSize) {
  CallEveryFunction([](const SampleCall& sample) {
    CallWith(sample, FencedArgs(sample, sample.args.size()));
  });
}

// The least `struct_size` that the function must accept.
size_t FirstSize(const SampleCall& sample) {
  return SizeInFirstRelease(sample.name).value_or(sample.args.size());
}

// A read past the size meets the fence, and a write meets it or a canary. The
// sizes between the two releases' end in or between the newer fields.
TEST(EveryFunction, StaysWithinAnOlderCallersStruct) {
  for (const size_t extra : {0, 1, 8, 9}) {
    std::set<std::string_view> grown;
    CallEveryFunction([&](const SampleCall& sample) {
      const size_t size =
          std::min(FirstSize(sample) + extra, sample.args.size());
      if (size < sample.args.size()) grown.insert(sample.name);
      const FencedArgs args(sample, size);
      sample.call(args.data());
      EXPECT_TRUE(args.IsUntouchedFrom(size))
          << sample.name << " with " << size << " bytes";
      std::memcpy(sample.args.data(), args.data(), size);
    });
    EXPECT_TRUE(grown.contains("Client_Create"));
    EXPECT_TRUE(grown.contains("Error_GetInfo"));
  }
}

TEST(EveryFunction, AcceptsALargerStructAndUnknownExtensions) {
  CallEveryFunction([](const SampleCall& sample) {
    Coterie_Extension last = {sizeof(Coterie_Extension), 0x7fff0002};
    Coterie_Extension first = {sizeof(Coterie_Extension), 0x7fff0001, &last};
    const ArgsHeader header = {sample.args.size() + 64, &first};
    const FencedArgs args(sample, header.struct_size);
    std::memcpy(args.data(), &header, sizeof header);
    CallWith(sample, args);
  });
}

TEST(EveryFunction, RefusesNullArgs) {
  CallEveryFunction([](const SampleCall& sample) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"args"},
                 [&] { sample.call(nullptr); });
    sample.call(sample.args.data());
  });
}

TEST(EveryFunction, RefusesEveryStructShorterThanItsFirst) {
  CallEveryFunction([](const SampleCall& sample) {
    for (size_t size = 0; size < FirstSize(sample); ++size) {
      const FencedArgs args(sample, size);
      RequireError(COTERIE_CODE_INVALID_ARGUMENT,
                   {std::string(sample.name), "struct_size"},
                   [&] { sample.call(args.data()); });
      EXPECT_TRUE(args.IsUntouchedFrom(std::max(size, sizeof size)))
          << sample.name << " with " << size << " bytes";
    }
    sample.call(sample.args.data());
  });
}

// The name of the handle that follows the header, or "" if there is none.
std::string HandleField(std::string_view function) {
  std::string noun(function.substr(0, function.find('_')));
  if (noun == "Collective" || function == "Program_Load") return "";
  if (function.ends_with("_Create")) {
    if (noun == "Error" || noun == "Client" || noun == "MultimemRegistry" ||
        noun == "ProgramBuilder")
      return "";
    const bool is_of_client = noun == "Stream" || noun == "Clique" ||
                              noun == "Allocation" || noun == "Executor";
    return is_of_client ? "client" : "communicator";
  }
  if (function == "Clique_CreateForJob") return "client";
  if (noun == "SymmetricMemory") return "symmetric_memory";
  if (noun == "DeviceCommunicator") return "device_communicator";
  if (noun == "MultimemRegistry") return "registry";
  if (noun == "ProgramBuilder") return "builder";
  if (noun == "CliqueLock") return "lock";
  if (noun == "KernelMetadata") return "metadata";
  noun[0] = static_cast<char>(std::tolower(noun[0]));
  return noun;
}

TEST(EveryFunction, RefusesANullHandleUnlessItDestroys) {
  CallEveryFunction([](const SampleCall& sample) {
    const std::string field = HandleField(sample.name);
    if (!field.empty()) {
      const FencedArgs args(sample, sample.args.size());
      std::memset(args.data() + sizeof(ArgsHeader), 0, sizeof(void*));
      if (sample.name.ends_with("_Destroy")) {
        sample.call(args.data());
      } else {
        RequireError(COTERIE_CODE_INVALID_ARGUMENT, {field},
                     [&] { sample.call(args.data()); });
      }
    }
    sample.call(sample.args.data());
  });
}

TEST(Errors, GiveTheirDevicesOnlyToCallersThatHaveRoom) {
  Coterie_Error* error =
      client::Error_Create({.code = COTERIE_CODE_ABORTED}).error;
  constexpr size_t kUnwritten = 99;
  const auto count_devices = [&](size_t struct_size) {
    Coterie_Error_GetInfo_Args args = {.struct_size = struct_size,
                                       .error = error,
                                       .num_devices_at_fault = kUnwritten};
    client::ThrowIfError(client::Api().Error_GetInfo(&args));
    EXPECT_EQ(args.code, COTERIE_CODE_ABORTED);
    return args.num_devices_at_fault;
  };
  EXPECT_EQ(count_devices(SizeInFirstRelease("Error_GetInfo").value_or(0)),
            kUnwritten);
  EXPECT_EQ(count_devices(Coterie_Error_GetInfo_Args_STRUCT_SIZE), 0U);
  client::Error_Destroy({.error = error});
}

TEST(Errors, NeedACodeButNoMessage) {
  for (const Coterie_Code code : {-1, 0, 17}) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"code"},
                 [&] { client::Error_Create({.code = code}); });
  }
  const client::Error error = client::TakeError(
      client::Error_Create({.code = COTERIE_CODE_UNAUTHENTICATED}).error);
  EXPECT_EQ(error.code(), COTERIE_CODE_UNAUTHENTICATED);
  EXPECT_STREQ(error.what(), "");
}

}  // namespace
}  // namespace coterie::test
