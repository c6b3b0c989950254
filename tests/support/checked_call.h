// One rank's part in a call whose every byte is checked: the output against the
// reference, and the input and the guard bytes against what they were.
#ifndef COTERIE_TESTS_SUPPORT_CHECKED_CALL_H_
#define COTERIE_TESTS_SUPPORT_CHECKED_CALL_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank.h"

namespace coterie::test {

// All ranks make and refill their checked calls in the same order, which is how
// they agree on the data.
class CheckedCall {
 public:
  // Uploads fresh inputs and poisons the output.
  CheckedCall(Rank& rank, const Call& call);

  // Does that again, in the same buffers.
  void Refill();

  // By default, on the rank's own stream.
  void Launch() const { Launch(rank_->device().launch()); }
  void Launch(Coterie_Launch launch) const;
  client::Event LaunchWithEvent(Coterie_Launch launch) const;

  // These wait for the rank's own stream, and for no other.
  void Verify() const;
  void VerifyUntouched() const;
  // After a failure, each scalar of the output must be right or have all its
  // bits set, and nothing else may have changed.
  void VerifyRightOrPoisoned() const;
  // The same for a call that has no right result.
  void VerifyPoisoned() const;

 private:
  void MakeData();
  void VerifyAround(const std::function<void()>& verify_output) const;
  void VerifyOutput(bool allows_poison) const;
  bool Matches(uint64_t actual, uint64_t expected) const;

  Rank* rank_;
  Call call_;
  // The input's buffer, then the output's. In place, they are the same one.
  std::vector<GuardedBuffer> buffers_;
  std::vector<Bytes> initial_contents_;
  size_t send_offset_ = 0;
  size_t recv_offset_ = 0;
  size_t send_size_ = 0;
  size_t recv_size_ = 0;
  size_t output_size_ = 0;  // What the call writes of `recv_size_`.
  Bytes expected_;          // All of the output's buffer.
};

// Collective. Makes `call` and verifies it.
void Check(Rank& rank, const Call& call);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_CHECKED_CALL_H_
