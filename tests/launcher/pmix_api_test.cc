// Compares the plugin's declarations of PMIx with PMIx's own header.
#include "runtime/launcher/pmix_api.h"

#include <gtest/gtest.h>

#if __has_include(<pmix_common.h>)
#include <pmix_common.h>
#endif

namespace coterie::pmix {
namespace {

TEST(PmixApi, HasTheLayoutsAndConstantsOfPmix) {
#ifdef PMIX_MAX_NSLEN
  using Pair = std::pair<size_t, size_t>;
  const auto number = [](Value::Type type) {
    return static_cast<size_t>(type);
  };
  for (const auto& [ours, theirs] : std::initializer_list<Pair>{
           {sizeof(Process), sizeof(pmix_proc_t)},
           {offsetof(Process, rank), offsetof(pmix_proc_t, rank)},
           {sizeof(Value), sizeof(pmix_value_t)},
           {offsetof(Value, bytes.size), offsetof(pmix_value_t, data.bo.size)},
           {sizeof(Info), sizeof(pmix_info_t)},
           {offsetof(Info, value), offsetof(pmix_info_t, value)},
           {Process::kWholeJob, PMIX_RANK_WILDCARD},
           {kGlobalScope, PMIX_GLOBAL},
           {number(Value::Type::kBool), PMIX_BOOL},
           {number(Value::Type::kString), PMIX_STRING},
           {number(Value::Type::kUint16), PMIX_UINT16},
           {number(Value::Type::kUint32), PMIX_UINT32},
           {number(Value::Type::kBytes), PMIX_BYTE_OBJECT}})
    EXPECT_EQ(ours, theirs);
  EXPECT_STREQ(kJobSize, PMIX_JOB_SIZE);
  EXPECT_STREQ(kLocalSize, PMIX_LOCAL_SIZE);
  EXPECT_STREQ(kLocalRank, PMIX_LOCAL_RANK);
  EXPECT_STREQ(kJobFolder, PMIX_NSDIR);
  EXPECT_STREQ(kCollectData, PMIX_COLLECT_DATA);
#else
  GTEST_SKIP() << "the headers of PMIx are not installed";
#endif
}

}  // namespace
}  // namespace coterie::pmix
