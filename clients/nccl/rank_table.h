// A file in which the ranks of one machine find each other.
#ifndef COTERIE_CLIENTS_NCCL_RANK_TABLE_H_
#define COTERIE_CLIENTS_NCCL_RANK_TABLE_H_

#include <cuda.h>

#include <cstdint>
#include <string>
#include <vector>

namespace coterie::drop_in {

// A C string of a fixed size, which cuts off longer text.
struct ShortText {
  void Set(const std::string& text) {
    chars[text.copy(chars, sizeof chars - 1)] = '\0';
  }

  char chars[256];
};

// What a rank tells the others when a communicator is created.
struct RankInfo {
  enum class State : uint8_t {
    kAbsent,
    kPresent,
    kRefused,  // The real NCCL has answered with ncclInvalidUsage.
    kFailed,
  };

  State state;
  bool has_store_directory;
  // Whether the real NCCL would be no substitute for Coterie.
  bool forbids_fallback;
  // Its rank in the parent communicator, or else in the new one.
  int32_t slot;
  int32_t color;  // As in ncclCommSplit.
  int32_t key;
  int64_t device_id;
  uint64_t nonce;
  CUuuid gpu;
  ShortText problem;  // Why Coterie cannot serve the rank, if so.
  ShortText failure;  // Why the rank has given up, if so.
};

// A folder that this machine's processes share, and no other machine does.
const char* LocalFolder();

// Each rank writes its entry before it creates the real NCCL's communicator,
// and that creation waits for all ranks. So afterwards, either every rank finds
// all the entries or none does. The ranks thereby agree on whether they share a
// machine, without a message.
//
// A rank that cannot use the file counts as being on a machine of its own.
class RankTable {
 public:
  // Ranks with the same `name` share a table.
  RankTable(const std::string& name, const RankInfo& own);
  // Removes the file's name. Destroy the table only once all ranks have opened
  // it, or have no more use for it.
  ~RankTable();
  RankTable(const RankTable&) = delete;
  RankTable& operator=(const RankTable&) = delete;

  // Writes or replaces this rank's entry.
  void Write(const RankInfo& own) const;

  // The entries that have been written, in the order of their slots.
  std::vector<RankInfo> Read() const;

 private:
  std::vector<RankInfo> ReadAllSlots() const;

  const std::string path_;
  int file_ = -1;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_RANK_TABLE_H_
