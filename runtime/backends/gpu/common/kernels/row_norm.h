// The residual addition and RMSNorm that all GPU kernels share.
//
// A team of a block's threads takes a row, one tile at a time. Each warp sums
// the squares of the vectors that it has loaded together, which make a segment,
// and leaves that sum in shared memory. After a barrier, every warp adds up the
// row's segments. Each of these steps adds neighbours pairwise, so together
// they follow the order in docs/numbers.md, whatever the team's size.
#ifndef COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_ROW_NORM_H_
#define COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_ROW_NORM_H_

#include <cstddef>
#include <cstdint>

#include "runtime/backends/gpu/common/kernels/float_vector.h"
#include "runtime/base/ranges.h"
#include "runtime/collective/rms_norm.h"
#include "runtime/cuda/kernels/kernel.h"
#include "runtime/cuda/kernels/vectors.h"

namespace coterie::gpu {

// Whether the rows of `norm`, and those of `sums`, are aligned to a Vector.
inline bool AreRowsAligned(const RmsNorm& norm, const std::byte* sums) {
  uintptr_t bits = norm.row_size;
  for (const std::byte* buffer :
       {sums, norm.residual, norm.weight,
        static_cast<const std::byte*>(norm.residual_out),
        static_cast<const std::byte*>(norm.normed)}) {
    bits |= reinterpret_cast<uintptr_t>(buffer);
  }
  return bits % cuda::kVectorSize == 0;
}

// One thread's part of a tile. Vectors past the tile's end are zero.
template <uint32_t kNumVectors>
struct TileOf {
  static constexpr uint32_t kDepth = kNumVectors;

  cuda::Vector at[kDepth];
};
using Tile = TileOf<4>;

// The bytes [begin, end) of the row number `row`. `begin` is a multiple of the
// size of a segment.
struct RowPart {
  uint64_t row;
  uint32_t begin;
  uint32_t end;
};

// One thread's part in normalizing rows. For each row, all the threads of a
// team call Accumulate on each tile in order. Then the whole block passes a
// barrier, and calls Finish or Skip.
template <typename Gpu, typename T, typename Tile = gpu::Tile>
class RowNormalizer {
 public:
  // The block is split into up to `most_rows` teams, as long as each team's
  // tile holds a whole row. `is_aligned` says that every row that this object
  // loads or stores is aligned to a Vector.
  COTERIE_DEVICE RowNormalizer(const RmsNorm& norm, bool is_aligned,
                               uint32_t most_rows)
      : norm_(norm), is_aligned_(is_aligned) {
    COTERIE_NO_UNROLL
    while (num_teams_ < most_rows && team_size_ > Gpu::kWarpSize &&
           tile_size() / 2 >= norm.row_size) {
      team_size_ /= 2;
      num_teams_ *= 2;
    }
    first_segment_ = team() * (tile_size() / kSegmentSize);
  }

  COTERIE_DEVICE uint32_t tile_size() const { return Tile::kDepth * stride(); }

  // The tile that starts at byte `begin` of a row, and stops by byte `end`.
  COTERIE_DEVICE RowPart TileAt(uint64_t row, uint32_t begin,
                                uint32_t end) const {
    return {row, begin, begin + ClippedLength(begin, tile_size(), end)};
  }

  // The offset in the row of this thread's vector `index` of a tile.
  COTERIE_DEVICE uint32_t OffsetOf(const RowPart& part, uint32_t index) const {
    return part.begin + (Gpu::Thread() & (team_size_ - 1)) * cuda::kVectorSize +
           index * stride();
  }

  // Loads a tile of the row that starts at `row`.
  COTERIE_DEVICE Tile Load(const std::byte* row, const RowPart& part,
                           bool is_streaming) const {
    Tile tile = {};
    if (is_aligned_) {
      COTERIE_UNROLL
      for (uint32_t i = 0; i < Tile::kDepth; ++i) {
        const uint32_t at = OffsetOf(part, i);
        tile.at[i] = Gpu::LoadIf(at < part.end, row, at, is_streaming);
      }
    } else {
      COTERIE_UNROLL
      for (uint32_t i = 0; i < Tile::kDepth; ++i) {
        const uint32_t at = OffsetOf(part, i);
        if (at < part.end)
          tile.at[i] = cuda::LoadPiecewise(row + at, part.end - at);
      }
    }
    return tile;
  }

  COTERIE_DEVICE Tile LoadResidual(const RowPart& part) const {
    if (norm_.residual == nullptr) return {};
    return Load(norm_.residual + part.row * norm_.row_size, part,
                /*is_streaming=*/true);
  }

  // Every row reads the weights, so they may stay in the L1 cache.
  COTERIE_DEVICE Tile LoadWeights(const RowPart& part) const {
    if (!is_aligned_) return Load(norm_.weight, part, /*is_streaming=*/false);
    Tile tile = {};
    COTERIE_UNROLL
    for (uint32_t i = 0; i < Tile::kDepth; ++i) {
      const uint32_t at = OffsetOf(part, i);
      if (at < part.end)
        tile.at[i] = *reinterpret_cast<const cuda::Vector*>(norm_.weight + at);
    }
    return tile;
  }

  // Turns `values` from the ranks' sums into the new residual, stores that, and
  // notes its squares. If `is_stored`, they were loaded from the new residual.
  COTERIE_DEVICE void Accumulate(const RowPart& part, const Tile& residual,
                                 Tile& values, bool is_stored = false) const {
    if (norm_.residual != nullptr) {
      COTERIE_UNROLL
      for (uint32_t i = 0; i < Tile::kDepth; ++i)
        values.at[i] = Floats::Add(values.at[i], residual.at[i]);
    }
    if (!is_stored) Store(norm_.residual_out, part, values);
    ForEachVector(part, [&](uint32_t i, uint32_t at) {
      const float sum =
          Gpu::SumOverWarp(Floats::Unpack(values.at[i]).SumSquares());
      if (lane() == 0 && at < part.end) segments()[at / kSegmentSize] = sum;
    });
  }

  // Writes the normalized row. `values` and `weights` hold its last tile,
  // `part`. Earlier tiles are loaded again.
  COTERIE_DEVICE void Finish(RowPart part, Tile& values, Tile& weights) {
    const float inverse_rms = norm_.InverseRms(SumSegments());
    COTERIE_NO_UNROLL
    while (true) {
      ForEachVector(part, [&](uint32_t i, uint32_t /*at*/) {
        Floats floats = Floats::Unpack(values.at[i]);
        const Floats weight = Floats::Unpack(weights.at[i]);
        COTERIE_UNROLL
        for (int j = 0; j < Floats::kCount; ++j) {
          floats.at[j] =
              norm_.Normalize(floats.at[j], inverse_rms, weight.at[j]);
        }
        values.at[i] = floats.Pack();
      });
      if (norm_.output_scale == nullptr) {
        Store(norm_.normed, part, values);
      } else {
        StoreScaled(part, values);
      }
      if (part.begin == 0) return Skip();
      part = {part.row, part.begin > tile_size() ? part.begin - tile_size() : 0,
              part.begin};
      values = Load(norm_.residual_out + part.row * norm_.row_size, part,
                    /*is_streaming=*/true);
      weights = LoadWeights(part);
    }
  }

  // Stands in for Finish in a team that had no row. Successive rows alternate
  // between two lists of segments, so that one barrier for each row is enough.
  COTERIE_DEVICE void Skip() { first_segment_ ^= kMaxSegments; }

  // Runs all the steps for the bytes [begin, end) of `num_rows` rows, starting
  // with `first_row`. The sums of row `first_row + i` are in a row that starts
  // at `sums_of(i)`. A single row may take several calls. Every thread of the
  // block calls this. `is_stored` is as for Accumulate.
  template <typename Sums>
  COTERIE_DEVICE void Run(uint64_t first_row, uint32_t num_rows, uint32_t begin,
                          uint32_t end, const Sums& sums_of,
                          bool is_stored = false) {
    COTERIE_NO_UNROLL
    for (uint32_t first = 0; first < num_rows; first += num_teams_) {
      const uint32_t index = first + team();
      RowPart part = TileAt(first_row + index, begin, end);
      Tile values = {};
      COTERIE_NO_UNROLL
      while (index < num_rows) {
        values = Load(sums_of(index), part, /*is_streaming=*/false);
        Accumulate(part, LoadResidual(part), values, is_stored);
        if (part.end == end) break;
        part = TileAt(part.row, part.end, end);
      }
      if (end != norm_.row_size) return;
      Tile weights = LoadWeights(part);
      Gpu::Sync();
      if (index < num_rows) {
        Finish(part, values, weights);
      } else {
        Skip();
      }
    }
  }

 private:
  using Floats = FloatVector<T>;

  static constexpr uint32_t kSegmentSize = Gpu::kWarpSize * cuda::kVectorSize;
  static constexpr uint32_t kMaxSegments = RmsNorm::kMaxRowSize / kSegmentSize;

  // Adds up to `kMost` values pairwise.
  template <uint32_t kMost>
  COTERIE_DEVICE static float SumPairwise(const float* values, uint32_t count) {
    if constexpr (kMost == 1) {
      return count != 0 ? values[0] : 0;
    } else {
      constexpr uint32_t kHalf = kMost / 2;
      const float first = SumPairwise<kHalf>(values, count);
      if (count <= kHalf) return first;
      return first + SumPairwise<kHalf>(values + kHalf, count - kHalf);
    }
  }

  COTERIE_DEVICE static uint32_t lane() {
    return Gpu::Thread() % Gpu::kWarpSize;
  }
  COTERIE_DEVICE uint32_t team() const {
    return Gpu::Thread() * num_teams_ / Gpu::NumThreads();
  }
  COTERIE_DEVICE uint32_t stride() const {
    return team_size_ * cuda::kVectorSize;
  }
  COTERIE_DEVICE float* segments() const {
    return Gpu::template SharedFloats<2 * kMaxSegments>() + first_segment_;
  }

  // Calls `visit(index, offset)` for this thread's vectors of a tile. It skips
  // a deep tile's second half if that is empty, but may visit other empty
  // vectors, since a branch around each would keep their work from overlapping.
  template <typename Visitor>
  COTERIE_DEVICE void ForEachVector(const RowPart& part,
                                    const Visitor& visit) const {
    constexpr uint32_t kHalf = Tile::kDepth / 2;
    COTERIE_UNROLL
    for (uint32_t i = 0; i < kHalf; ++i) visit(i, OffsetOf(part, i));
    if (kHalf > 1 && part.end - part.begin <= kHalf * stride()) return;
    COTERIE_UNROLL
    for (uint32_t i = kHalf; i < Tile::kDepth; ++i) visit(i, OffsetOf(part, i));
  }

  // Each thread of a warp sums a run of the row's segments.
  COTERIE_DEVICE float SumSegments() const {
    const uint32_t count = CeilDiv(norm_.row_size, kSegmentSize);
    if (count <= Gpu::kWarpSize)
      return Gpu::SumOverWarp(lane() < count ? segments()[lane()] : 0);
    uint32_t length = 2;
    COTERIE_NO_UNROLL
    while (length * Gpu::kWarpSize < count) length *= 2;
    const uint32_t first = lane() * length;
    return Gpu::SumOverWarp(SumPairwise<kMaxSegments / Gpu::kWarpSize>(
        segments() + first, ClippedLength(first, length, count)));
  }

  COTERIE_DEVICE void Store(std::byte* rows, const RowPart& part,
                            const Tile& tile) const {
    std::byte* row = rows + part.row * norm_.row_size;
    if (is_aligned_) {
      COTERIE_UNROLL
      for (uint32_t i = 0; i < Tile::kDepth; ++i) {
        const uint32_t at = OffsetOf(part, i);
        Gpu::StoreIf(at < part.end, row, at, /*is_streaming=*/true, tile.at[i]);
      }
    } else {
      COTERIE_UNROLL
      for (uint32_t i = 0; i < Tile::kDepth; ++i) {
        const uint32_t at = OffsetOf(part, i);
        if (at < part.end)
          cuda::StorePiecewise(row + at, part.end - at, tile.at[i]);
      }
    }
  }

  COTERIE_DEVICE void StoreScaled(const RowPart& part, const Tile& tile) const {
    const float inverse_scale = 1.0F / *norm_.output_scale;
    std::byte* row = norm_.normed + part.row * norm_.hidden_size;
    ForEachVector(part, [&](uint32_t i, uint32_t at) {
      if (at >= part.end) return;
      Floats floats = Floats::Unpack(tile.at[i]);
      COTERIE_UNROLL
      for (float& value : floats.at) value *= inverse_scale;
      const uint64_t bytes = floats.PackSaturated();
      std::byte* to = row + at / sizeof(T);
      if (!is_aligned_) {
        cuda::StorePiecewise(
            to, ClippedLength(at, cuda::kVectorSize, part.end) / sizeof(T),
            {bytes, 0});
      } else if constexpr (Floats::kCount == sizeof(uint64_t)) {
        *reinterpret_cast<uint64_t*>(to) = bytes;
      } else {
        *reinterpret_cast<uint32_t*>(to) = static_cast<uint32_t>(bytes);
      }
    });
  }

  const RmsNorm& norm_;
  const bool is_aligned_;
  uint32_t team_size_ = Gpu::NumThreads();
  uint32_t num_teams_ = 1;
  uint32_t first_segment_ = 0;  // Of this team's list, for the current row.
};

}  // namespace coterie::gpu

#endif  // COTERIE_RUNTIME_BACKENDS_GPU_COMMON_KERNELS_ROW_NORM_H_
