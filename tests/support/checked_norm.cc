#include "tests/support/checked_norm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "tests/support/inputs.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

using Floats = std::vector<float>;

// Rows repeat with this period, which keeps the reference cheap for many
// tokens. It is prime, so a misplaced chunk of rows still shows.
constexpr size_t kDistinctRows = 13;

// Rounds each value to `type`, and returns the bits.
Bytes RoundAll(const ElementType& type, Floats& values) {
  Bytes bytes(values.size() * type.size());
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits = type.Encode(values[i]);
    type.Store(bits, bytes, i);
    values[i] = static_cast<float>(type.Decode(bits));
  }
  return bytes;
}

// Values of both signs over several binades, so that the order of a sum shows.
Floats RandomRow(size_t length, uint64_t seed, float scale) {
  Floats row(length);
  for (size_t i = 0; i < length; ++i) {
    const uint64_t bits = Hash(seed, i);
    row[i] = static_cast<float>(static_cast<int32_t>(bits)) * 0x1p-31F *
             static_cast<float>(1 << (bits >> 32) % 4) * scale;
  }
  return row;
}

// The size of the values in a row. The tiny ones are subnormal.
float MagnitudeOf(const ElementType& type, size_t row) {
  if (row == 3) return 0;
  if (row == 5) return type.id == COTERIE_TYPE_F16 ? 0x1p-20F : 0x1p-132F;
  return row == 4 ? 0x1p-10F : 1;
}

float PairwiseSumOfSquares(std::span<const float> values) {
  if (values.size() == 1) return values[0] * values[0];
  const size_t half = std::bit_ceil(values.size()) / 2;
  return PairwiseSumOfSquares(values.first(half)) +
         PairwiseSumOfSquares(values.subspan(half));
}

void AppendBytes(Bytes& to, const Bytes& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// Repeats the `num_rows` rows in `rows` until there are `total` of them.
void RepeatRows(Bytes& rows, size_t num_rows, size_t total) {
  if (num_rows == total) return;
  const size_t period = rows.size();
  rows.resize(period / num_rows * total);
  for (size_t at = period; at < rows.size(); at += period)
    std::memcpy(&rows[at], rows.data(), std::min(period, rows.size() - at));
}

}  // namespace

std::string NormCall::Describe() const {
  constexpr const char* kPlacements[] = {"", ", in place", ", crossed"};
  return Cat("all_reduce_rms_norm of ", tokens, " x ", hidden, " ",
             TypeOf(type).name, has_residual ? "" : ", no residual",
             is_scaled ? ", scaled" : "", ", bias ", weight_bias,
             kPlacements[placement], misaligned ? ", misaligned" : "");
}

NormData::NormData(const NormCall& call, uint64_t seed, int rank, int num_ranks)
    : output_scale(0.003F * static_cast<float>(1 + rank)) {
  const ElementType& type = TypeOf(call.type);
  const uint64_t own_seed = Hash(seed, num_ranks + rank);
  Floats weights = RandomRow(call.hidden, own_seed, 0.25F);
  weight = RoundAll(type, weights);

  const size_t num_rows = std::min(call.tokens, kDistinctRows);
  for (size_t row = 0; row < num_rows; ++row) {
    const float magnitude = MagnitudeOf(type, row);
    Floats values;
    for (int sender = 0; sender < num_ranks; ++sender) {
      Floats input =
          RandomRow(call.hidden, Hash(Hash(seed, sender), row), magnitude);
      if (sender == 0 && (row == 7 || row == 9)) {
        input[seed % call.hidden] =
            row == 7 ? std::numeric_limits<float>::infinity()
                     : std::numeric_limits<float>::quiet_NaN();
      }
      const Bytes bytes = RoundAll(type, input);
      if (sender == rank) AppendBytes(send, bytes);
      if (sender == 0) values = input;
      for (size_t i = 0; sender != 0 && i < call.hidden; ++i)
        values[i] += input[i];
    }
    RoundAll(type, values);

    Floats added = RandomRow(call.hidden, Hash(own_seed, row), magnitude);
    AppendBytes(residual, RoundAll(type, added));
    for (size_t i = 0; call.has_residual && i < call.hidden; ++i)
      values[i] += added[i];
    AppendBytes(residual_out, RoundAll(type, values));

    const float mean =
        PairwiseSumOfSquares(values) / static_cast<float>(call.hidden);
    const float factor = 1 / std::sqrt(mean + kEps);
    for (size_t i = 0; i < call.hidden; ++i)
      values[i] = values[i] * factor * (weights[i] + call.weight_bias);
    Bytes result = RoundAll(type, values);
    if (call.is_scaled) {
      for (float& value : values)
        value = std::clamp(value * (1 / output_scale), -448.0F, 448.0F);
      result = RoundAll(TypeOf(COTERIE_TYPE_F8E4M3FN), values);
    }
    AppendBytes(normed, result);
  }
  for (Bytes* rows : {&send, &residual, &normed, &residual_out})
    RepeatRows(*rows, num_rows, call.tokens);
}

void RequireSameFloats(const char* name, Coterie_ElementType type,
                       const Bytes& actual, const Bytes& expected,
                       bool allows_poison) {
  RequireEqual(actual.size(), expected.size());
  const ElementType& format = TypeOf(type);
  const uint64_t poison = 2 * format.sign_bit() - 1;
  for (size_t i = 0; i < actual.size() / format.size(); ++i) {
    const uint64_t got = format.Load(actual, i);
    const uint64_t wanted = format.Load(expected, i);
    if (got == wanted || (allows_poison && got == poison) ||
        (std::isnan(format.Decode(got)) && std::isnan(format.Decode(wanted))))
      continue;
    Fail(Cat("element ", i, " of ", name, " is ", format.Decode(got),
             " with the bits ", got, ", expected ", format.Decode(wanted),
             " with the bits ", wanted));
  }
}

CheckedNorm::CheckedNorm(Rank& rank, const NormCall& call)
    : rank_(&rank),
      call_(call),
      data_(call, rank.NextSeed(), rank.index(), rank.size()) {
  if (call.placement != NormCall::kApart) {
    const bool is_crossed = call.placement == NormCall::kCrossed;
    if (!call.is_scaled) normed_ = is_crossed ? kResidual : kSend;
    residual_out_ = is_crossed ? kSend : kResidual;
  }
  // Symmetric buffers must lie at the same offset on every rank.
  const size_t shift = rank.arena_is_symmetric() ? 0 : rank.index();
  for (const Bytes& contents : InitialContents()) {
    const size_t role = buffers_.size();
    size_t unit = role == kScale ? sizeof(float) : TypeOf(call.type).size();
    if (role == kNormed && call.is_scaled) unit = 1;
    buffers_.emplace_back(
        rank, contents, call.misaligned ? unit * (1 + (role + shift) % 3) : 0);
  }
}

std::vector<Bytes> CheckedNorm::InitialContents() const {
  Bytes scale(sizeof(float));
  std::memcpy(scale.data(), &data_.output_scale, scale.size());
  return {data_.send,
          data_.residual,
          data_.weight,
          scale,
          normed_ == kNormed ? Poison(data_.normed) : Bytes(),
          residual_out_ == kResidualOut ? Poison(data_.residual_out) : Bytes()};
}

void CheckedNorm::Refill() {
  data_ = NormData(call_, rank_->NextSeed(), rank_->index(), rank_->size());
  const std::vector<Bytes> contents = InitialContents();
  for (size_t role = 0; role < buffers_.size(); ++role)
    buffers_[role].Write(contents[role]);
}

Coterie_Communicator_AllReduceRmsNorm_Args CheckedNorm::args() const {
  const auto* scale = reinterpret_cast<const float*>(buffers_[kScale].data());
  return {.communicator = rank_->communicator(),
          .send = buffers_[kSend].send(),
          .residual = call_.has_residual ? buffers_[kResidual].send()
                                         : Coterie_ConstBuffer{},
          .weight = buffers_[kWeight].send(),
          .normed = buffers_[normed_].recv(),
          .residual_out = buffers_[residual_out_].recv(),
          .num_tokens = call_.tokens,
          .hidden_size = call_.hidden,
          .element_type = call_.type,
          .eps = NormData::kEps,
          .weight_bias = call_.weight_bias,
          .output_scale = call_.is_scaled ? scale : nullptr,
          .launch = rank_->device().launch()};
}

void CheckedNorm::VerifyAll(bool allows_poison) const {
  try {
    RequireSameFloats("residual_out", call_.type,
                      buffers_[residual_out_].Read(), data_.residual_out,
                      allows_poison);
    RequireSameFloats("normed",
                      call_.is_scaled ? COTERIE_TYPE_F8E4M3FN : call_.type,
                      buffers_[normed_].Read(), data_.normed, allows_poison);
    const std::vector<Bytes> contents = InitialContents();
    for (const Role input : {kSend, kResidual, kWeight, kScale}) {
      if (input != normed_ && input != residual_out_)
        buffers_[input].RequireHolds(contents[input]);
    }
  } catch (const std::runtime_error& error) {
    Fail(Cat(call_.Describe(), ", by ", rank_->LastAlgorithm(), ": ",
             error.what()));
  }
}

void CheckNorm(Rank& rank, const NormCall& call) {
  const CheckedNorm checked(rank, call);
  checked.Launch();
  checked.Verify();
}

}  // namespace coterie::test
