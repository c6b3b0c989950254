// Loads PMIx, and asks it about the job.
#include "runtime/launcher/pmix_client.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/status_macros.h"

namespace coterie {

absl::StatusOr<std::unique_ptr<PmixClient>> PmixClient::Connect(
    const std::string& library_path) {
  std::unique_ptr<PmixClient> self(new PmixClient());
  if (const absl::Status loaded = self->Load(library_path); !loaded.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the ranks of a launcher's job meet through PMIx: ", loaded.message(),
        ". Install the package libpmix2 (Debian, Ubuntu), pmix (Fedora) or "
        "libpmix (conda-forge). The option pmix_library names a libpmix.so.2 "
        "that is elsewhere"));
  }
  COTERIE_RETURN_IF_ERROR(self->Check(
      self->pmix_.PMIx_Init(&self->self_, nullptr, 0), "reach the launcher"));
  COTERIE_RETURN_IF_ERROR(self->FindPlace());
  return self;
}

absl::Status PmixClient::Load(const std::string& library_path) {
  COTERIE_ASSIGN_OR_RETURN(
      const SharedLibrary file,
      SharedLibrary::Open(library_path.empty() ? "libpmix.so.2"
                                               : library_path));
#define COTERIE_FIND(name, Result, parameters) \
  COTERIE_RETURN_IF_ERROR(file.Find(#name, pmix_.name));
  COTERIE_FOR_EACH_PMIX_FUNCTION(COTERIE_FIND)
#undef COTERIE_FIND
  return absl::OkStatus();
}

absl::Status PmixClient::Check(Status status, absl::string_view action) const {
  if (status == 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("PMIx cannot ", action, ": ",
                                             pmix_.PMIx_Error_string(status)));
}

// The caller frees the bytes of a value that has some.
absl::StatusOr<pmix::Value> PmixClient::Get(uint32_t rank, const char* key,
                                            Value::Type type) const {
  Process owner = self_;
  owner.rank = rank;
  Value* found = nullptr;
  COTERIE_RETURN_IF_ERROR(Check(pmix_.PMIx_Get(&owner, key, nullptr, 0, &found),
                                absl::StrCat("get ", key)));
  const Value value = *found;
  std::free(found);
  if (value.type == type) return value;
  return absl::InternalError(
      absl::StrCat("PMIx gives ", key, " with the type ", value.type));
}

absl::Status PmixClient::FindPlace() {
  COTERIE_ASSIGN_OR_RETURN(
      const Value size,
      Get(Process::kWholeJob, pmix::kJobSize, Value::Type::kUint32));
  COTERIE_ASSIGN_OR_RETURN(
      const Value local_size,
      Get(Process::kWholeJob, pmix::kLocalSize, Value::Type::kUint32));
  COTERIE_ASSIGN_OR_RETURN(
      const Value local_rank,
      Get(self_.rank, pmix::kLocalRank, Value::Type::kUint16));
  place_ = {static_cast<int>(self_.rank), static_cast<int>(size.uint32),
            local_rank.uint16, static_cast<int>(local_size.uint32)};
  return absl::OkStatus();
}

std::string PmixClient::FindJobFolder() const {
  // Open MPI 4 names its folder only in this variable.
  if (const char* folder = std::getenv("OMPI_MCA_orte_jobfam_session_dir"))
    return folder;
  const absl::StatusOr<Value> found =
      Get(Process::kWholeJob, pmix::kJobFolder, Value::Type::kString);
  if (!found.ok() || found->string == nullptr) return "";
  std::string folder = found->string;
  std::free(found->string);
  return folder;
}

absl::Status PmixClient::Exchange(std::string value) const {
  Value own = {.type = Value::Type::kBytes};
  own.bytes = {value.data(), value.size()};
  COTERIE_RETURN_IF_ERROR(Check(
      pmix_.PMIx_Put(pmix::kGlobalScope, kExchangeKey, &own), "take a value"));
  COTERIE_RETURN_IF_ERROR(Check(pmix_.PMIx_Commit(), "pass on a value"));
  Info collect = {.value = {.type = Value::Type::kBool, .flag = true}};
  std::memcpy(collect.key, pmix::kCollectData, sizeof pmix::kCollectData);
  return Check(pmix_.PMIx_Fence(nullptr, 0, &collect, 1),
               "wait for the job's other ranks");
}

absl::StatusOr<std::string> PmixClient::ValueOf(int rank) const {
  COTERIE_ASSIGN_OR_RETURN(const Value found,
                           Get(rank, kExchangeKey, Value::Type::kBytes));
  std::string value(found.bytes.data, found.bytes.size);
  std::free(found.bytes.data);
  return value;
}

}  // namespace coterie
