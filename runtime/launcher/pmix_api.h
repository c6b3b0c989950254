// The part of the C interface of PMIx that the plugin uses, so that building
// the plugin needs no PMIx. The PMIx standard fixes these layouts. A test
// compares this file with PMIx's headers.
#ifndef COTERIE_RUNTIME_LAUNCHER_PMIX_API_H_
#define COTERIE_RUNTIME_LAUNCHER_PMIX_API_H_

#include <cstddef>
#include <cstdint>

namespace coterie::pmix {

using Status = int;  // pmix_status_t, which is 0 for success.

inline constexpr uint8_t kGlobalScope = 3;
inline constexpr char kJobSize[] = "pmix.job.size";
inline constexpr char kLocalSize[] = "pmix.local.size";
inline constexpr char kLocalRank[] = "pmix.lrank";
inline constexpr char kJobFolder[] = "pmix.nsdir";
inline constexpr char kCollectData[] = "pmix.collect";

// pmix_proc_t.
struct Process {
  static constexpr uint32_t kWholeJob = UINT32_MAX - 1;

  char job[256];
  uint32_t rank;
};

// pmix_value_t. The last member of its union gives it PMIx's size.
struct Value {  // NOLINT(bugprone-tagged-union-member-count)
  enum class Type : uint16_t {
    kBool = 1,
    kString = 3,
    kUint16 = 13,
    kUint32 = 14,
    kBytes = 27
  };
  struct Bytes {
    char* data;
    size_t size;
  };

  Type type;
  union {
    bool flag;
    char* string;
    uint16_t uint16;
    uint32_t uint32;
    Bytes bytes;
    uint64_t largest[3];
  };
};

// pmix_info_t.
struct Info {
  char key[512];
  uint32_t flags;
  Value value;
};

#define COTERIE_FOR_EACH_PMIX_FUNCTION(X)                              \
  X(PMIx_Init, Status, (Process*, Info*, size_t))                      \
  X(PMIx_Finalize, Status, (const Info*, size_t))                      \
  X(PMIx_Put, Status, (uint8_t, const char*, Value*))                  \
  X(PMIx_Commit, Status, ())                                           \
  X(PMIx_Fence, Status, (const Process*, size_t, const Info*, size_t)) \
  X(PMIx_Get, Status,                                                  \
    (const Process*, const char*, const Info*, size_t, Value**))       \
  X(PMIx_Error_string, const char*, (Status))

struct Functions {
#define COTERIE_DECLARE(name, Result, parameters) Result(*name) parameters;
  COTERIE_FOR_EACH_PMIX_FUNCTION(COTERIE_DECLARE)
#undef COTERIE_DECLARE
};

}  // namespace coterie::pmix

#endif  // COTERIE_RUNTIME_LAUNCHER_PMIX_API_H_
