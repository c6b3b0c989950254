// Generates inputs for a program's thunks, and checks their outputs.
#ifndef COTERIE_CLIENTS_CLI_PROGRAM_THUNK_CHECKER_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_THUNK_CHECKER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "clients/cli/program/program_file.h"
#include "clients/common/device.h"

namespace coterie::cli {

// Checks the thunks of one device. Each thunk is checked by itself, so the
// device must be idle at each call. The constructor's arguments must outlive
// the checker.
//
// Operands whose sources overlap cannot all hold their own inputs at once. So
// they are checked in different passes over the program.
class ThunkChecker {
 public:
  ThunkChecker(const ProgramFile& file, int64_t device_id,
               client::Device& device, std::span<const Coterie_Buffer> buffers);

  // The number of passes, which is the same on every device.
  int num_passes() const { return num_passes_; }

  // Call Prepare before the thunk runs, and CountWrong after it.
  void Prepare(int thunk, int pass) const;
  uint64_t CountWrong(int thunk, int pass) const;

 private:
  using Bytes = std::vector<std::byte>;

  struct GroupPosition {
    int rank;
    int num_ranks;
  };

  void AssignPasses();
  void PrepareNorm(const proto::Collective& collective) const;
  void Upload(const proto::Slice& slice, const Bytes& bytes) const;
  Bytes InputOf(const proto::Collective& collective, int operand) const;
  Bytes OutputOf(const proto::Collective& collective, int operand) const;
  uint64_t CountWrong(const proto::Metadata& metadata) const;
  std::byte* AddressOf(const proto::Slice& slice) const;

  const proto::Program& program_;
  client::Device& device_;
  const std::span<const Coterie_Buffer> buffers_;
  std::vector<GroupPosition> positions_;  // By grouping.
  std::vector<std::vector<int>> passes_;  // By thunk and operand.
  int num_passes_ = 1;
};

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_THUNK_CHECKER_H_
