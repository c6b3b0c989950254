// One rank's part in an all-reduce with RMSNorm whose every byte is checked
// against a reference that follows docs/numbers.md, and shares no code with the
// plugin.
#ifndef COTERIE_TESTS_SUPPORT_CHECKED_NORM_H_
#define COTERIE_TESTS_SUPPORT_CHECKED_NORM_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "coterie/coterie.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank.h"

namespace coterie::test {

// The call, in terms that all ranks share.
struct NormCall {
  // Which inputs the outputs replace.
  enum Placement : uint8_t {
    kApart,
    kInPlace,  // `normed` replaces `send`, and `residual_out` the residual.
    kCrossed,  // The other way round.
  };

  std::string Describe() const;
  size_t row_size() const { return hidden * TypeOf(type).size(); }

  Coterie_ElementType type = COTERIE_TYPE_BF16;
  size_t tokens = 1;
  size_t hidden = 1;
  bool has_residual = true;
  bool is_scaled = false;  // Such an output never replaces an input.
  float weight_bias = 0;
  Placement placement = kApart;
  // Aligns the buffers only to their elements.
  bool misaligned = false;
};

// One rank's inputs and right outputs, as a pure function of a seed. Residuals,
// weights and scales differ from rank to rank. Some rows are all zeros, or so
// small that their squares vanish, or hold an infinity or a NaN.
struct NormData {
  static constexpr float kEps = 1e-5F;

  NormData(const NormCall& call, uint64_t seed, int rank, int num_ranks);

  Bytes send;
  Bytes residual;
  Bytes weight;
  float output_scale;
  Bytes normed;
  Bytes residual_out;
};

// Fails unless the two have the same bits. Any two NaNs match. With
// `allows_poison`, so does an element of `actual` with all its bits set.
void RequireSameFloats(const char* name, Coterie_ElementType type,
                       const Bytes& actual, const Bytes& expected,
                       bool allows_poison = false);

// All ranks make and refill their checked calls in the same order, which is how
// they agree on the data.
class CheckedNorm {
 public:
  // Uploads fresh inputs and spoils the outputs.
  CheckedNorm(Rank& rank, const NormCall& call);

  // Does that again, in the same buffers.
  void Refill();

  // The call's arguments, with the rank's own stream.
  Coterie_Communicator_AllReduceRmsNorm_Args args() const;
  void Launch() const { client::Communicator_AllReduceRmsNorm(args()); }

  // These wait for the rank's own stream. Inputs and guard bytes must be as
  // they were.
  void Verify() const { VerifyAll(/*allows_poison=*/false); }
  void VerifyRightOrPoisoned() const { VerifyAll(/*allows_poison=*/true); }

 private:
  enum Role : uint8_t {
    kSend,
    kResidual,
    kWeight,
    kScale,
    kNormed,
    kResidualOut
  };

  // What each buffer holds before the call, by Role.
  std::vector<Bytes> InitialContents() const;
  void VerifyAll(bool allows_poison) const;

  Rank* rank_;
  NormCall call_;
  NormData data_;
  std::vector<GuardedBuffer> buffers_;  // By Role.
  // The buffers that take the outputs.
  Role normed_ = kNormed;
  Role residual_out_ = kResidualOut;
};

// Collective. Makes `call` and verifies it.
void CheckNorm(Rank& rank, const NormCall& call);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_CHECKED_NORM_H_
