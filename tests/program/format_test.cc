#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "coterie/program_limits.h"
#include "tests/program/random_spec.h"
#include "tests/support/program_spec.h"
#include "tests/support/require.h"
#include "tests/support/target.h"
#include "tests/support/wire_bytes.h"

namespace coterie::test {
namespace {

// Field numbers are spelled out, since saved programs depend on them.
std::string Versioned(const std::string& fields, uint64_t version = 1) {
  return fields + IntegerField(15, version);
}

void ExpectRefused(const std::string& bytes,
                   const std::vector<std::string>& mentions,
                   Location location = Location::current()) {
  RequireError(
      COTERIE_CODE_INVALID_ARGUMENT, mentions,
      [&] { client::LoadProgram(bytes); }, location);
}

std::string SavedRandomProgram(uint64_t seed) {
  return client::SaveProgram(
      MakeRandomSpec({seed, 1 + static_cast<int>(seed % 12)}).spec.Build());
}

TEST(Format, RandomProgramsRoundTripToTheSameBytes) {
  std::set<std::string> distinct;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const std::string saved = SavedRandomProgram(seed);
    EXPECT_EQ(client::SaveProgram(client::LoadProgram(saved)), saved) << seed;
    EXPECT_EQ(SavedRandomProgram(seed), saved) << seed;
    distinct.insert(saved);
  }
  EXPECT_EQ(distinct.size(), 300U);
}

TEST(Format, HasTheDocumentedFieldNumbers) {
  const std::string slice = IntegerField(2, 8) + IntegerField(3, 4);
  const std::string operand = IntegerField(1, 4) + IntegerField(2, 1) +
                              BytesField(3, slice) + BytesField(4, slice);
  const std::string thunk =
      IntegerField(1, 100) + BytesField(2, "step 0") +
      BytesField(
          3, IntegerField(1, 1) + IntegerField(2, 0) + BytesField(3, operand));
  const ProgramSpec spec = {
      .num_replicas = 2,
      .sizes = {12},
      .steps = {Collective(COTERIE_THUNK_ALL_REDUCE, Words(0, 2, 1),
                           Words(0, 2, 1))}};
  EXPECT_EQ(
      client::SaveProgram(spec.Build()),
      Versioned(IntegerField(1, 2) + IntegerField(2, 1) +
                BytesField(4, Varint(12)) + BytesField(5, IntegerField(1, 0)) +
                BytesField(6, thunk)));
}

TEST(Format, ALoadedThunkTellsItsBufferUses) {
  Step gather = Collective(COTERIE_THUNK_ALL_GATHER, Words(0, 0, 1),
                           Words(0, 1, 1, COTERIE_MEMORY_COLLECTIVE));
  gather.operands.push_back(
      {Words(0, 2, 1), Words(0, 3, 1), 1, COTERIE_TYPE_F32});
  const client::Program program = client::LoadProgram(client::SaveProgram(
      ProgramSpec{.sizes = {16}, .steps = {gather}}.Build()));
  const auto info = client::Program_GetThunk({.program = program.get()});
  const client::Blob owner(info.blob);
  EXPECT_EQ(info.kind, COTERIE_THUNK_ALL_GATHER);
  EXPECT_EQ(info.thunk.id, 100);
  EXPECT_STREQ(info.thunk.annotation, "step 0");
  ASSERT_EQ(info.num_uses, 4U);
  for (size_t i = 0; i < info.num_uses; ++i) {
    EXPECT_EQ(info.uses[i].slice.offset, 4 * i);
    EXPECT_EQ(info.uses[i].is_written, i % 2 == 1);
    EXPECT_EQ(info.uses[i].slice.memory_space == COTERIE_MEMORY_COLLECTIVE,
              i == 1);
  }
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"index is 1"}, [&] {
    client::Program_GetThunk({.program = program.get(), .index = 1});
  });
}

TEST(Format, EveryTruncationIsRefused) {
  const std::string saved = SavedRandomProgram(3);
  for (size_t size = 0; size < saved.size(); ++size)
    ExpectRefused(saved.substr(0, size), {"truncated"});
}

TEST(Format, ANewerOneIsRefusedByItsVersionWhateverItHolds) {
  for (const std::string& fields :
       {std::string(), IntegerField(9, 1), BytesField(6, "\xff")}) {
    RequireError(COTERIE_CODE_UNIMPLEMENTED, {"format_version is 3", "newer"},
                 [&] { client::LoadProgram(Versioned(fields, 3)); });
  }
}

TEST(Format, NothingIsHalfUnderstood) {
  const std::string unknown = IntegerField(14, 1);
  const auto with_thunk = [](const std::string& thunk) {
    return BytesField(4, Varint(64)) + BytesField(5, IntegerField(1, 2)) +
           BytesField(6, thunk);
  };
  const auto with_call = [&](const std::string& fields) {
    return with_thunk(BytesField(6, BytesField(1, "f") + fields));
  };
  const auto with_sum = [&](const std::string& fields) {
    return with_thunk(BytesField(3, IntegerField(1, 1) + fields));
  };
  EXPECT_NO_THROW(client::LoadProgram(Versioned(with_call(""))));
  for (const std::string& fields :
       {unknown, BytesField(5, unknown), BytesField(5, IntegerField(1, 4)),
        BytesField(5, BytesField(2, unknown)), with_thunk(unknown),
        with_thunk(BytesField(4, unknown)), with_thunk(BytesField(5, unknown)),
        with_call(unknown), with_call(BytesField(2, unknown)),
        with_call(BytesField(2, BytesField(1, unknown))),
        with_call(BytesField(2, BytesField(1, IntegerField(4, 2)))),
        with_sum(unknown), with_sum(IntegerField(4, 5)),
        with_sum(BytesField(3, unknown))}) {
    ExpectRefused(Versioned(fields), {"that this format lacks"});
  }
}

TEST(Format, AThunkHasOneKind) {
  ExpectRefused(Versioned(BytesField(6, BytesField(3, "") + BytesField(4, ""))),
                {"thunks[0] has more than one kind"});
}

TEST(Format, EqualGroupingsAreSavedOnce) {
  ProgramSpec spec = {.num_replicas = 2};
  const std::string once = client::SaveProgram(spec.Build());
  spec.groupings.resize(COTERIE_PROGRAM_MAX_GROUPINGS + 1, spec.groupings[0]);
  EXPECT_EQ(client::SaveProgram(spec.Build()), once);
}

TEST(Format, DeepNestingIsRefused) {
  const std::string opening = Repeat("\x0b", 100'000);
  ExpectRefused(Versioned(opening), {"nested"});
  ExpectRefused(Versioned(BytesField(6, BytesField(4, opening))), {"nested"});
}

TEST(Format, EachLimitIsNamed) {
  const auto one_more = [](const std::string& part, size_t limit) {
    return Repeat(part, limit + 1);
  };
  const std::string empty_use = BytesField(2, "");
  ExpectRefused(
      Versioned(one_more(BytesField(6, ""), COTERIE_PROGRAM_MAX_THUNKS)),
      {"more thunks than the limit"});
  ExpectRefused(
      Versioned(one_more(BytesField(5, ""), COTERIE_PROGRAM_MAX_GROUPINGS)),
      {"more groupings"});
  ExpectRefused(
      Versioned(BytesField(3, one_more("\1", COTERIE_PROGRAM_MAX_DEVICES))),
      {"more devices"});
  ExpectRefused(
      Versioned(one_more(IntegerField(4, 1), COTERIE_PROGRAM_MAX_ALLOCATIONS)),
      {"more allocations"});
  ExpectRefused(Versioned(IntegerField(1, 1 << 16) + IntegerField(2, 1 << 16)),
                {"4294967296 devices", "limit"});
  ExpectRefused(
      Versioned(BytesField(
          6, BytesField(
                 6, one_more(empty_use, COTERIE_PROGRAM_MAX_THUNK_OPERANDS)))),
      {"thunks[0] has 4097 operands"});
  ExpectRefused(
      Versioned(
          Repeat(BytesField(6, BytesField(6, Repeat(empty_use, 4096))), 513)),
      {"more operands"});
  ExpectRefused(
      Versioned(BytesField(
          5, one_more(BytesField(2, ""), COTERIE_PROGRAM_MAX_REPLICA_GROUPS))),
      {"more replica groups"});
  ExpectRefused(
      Versioned(BytesField(
          5,
          BytesField(
              2, BytesField(1, std::string(COTERIE_PROGRAM_MAX_IDS + 1, 1))))),
      {"more ids"});
  ExpectRefused(
      Versioned(BytesField(
          6, BytesField(2, one_more("a", COTERIE_PROGRAM_MAX_NAME_BYTES)))),
      {"thunks[0]", "annotation has 4097 bytes, but the limit is 4096"});
  // The size is refused before any byte is read.
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"the limit is 67108864"}, [] {
    client::Program_Load({.data = "", .size = size_t{8} << 30});
  });
}

TEST(Format, HoldsALargeModel) {
  const uint32_t size = kSanitized ? 2000 : 100'000;
  ProgramSpec spec = {.num_replicas = size / 8,
                      .num_partitions = 8,
                      .sizes = {uint64_t{4} * size}};
  // All in flight at once, which is the hardest case for the checks.
  for (uint32_t i = 0; i < size; ++i)
    spec.steps.push_back(Start(
        Collective(COTERIE_THUNK_ALL_REDUCE, Words(0, i, 1), Words(0, i, 1))));
  for (uint32_t i = 0; i < size; ++i) spec.steps.push_back(Done(i));
  const client::Program program =
      client::LoadProgram(client::SaveProgram(spec.Build()));
  EXPECT_EQ(client::Program_GetInfo({.program = program.get()}).num_thunks,
            2 * size);
  EXPECT_EQ(client::GetDeviceGroups(program, 0).at(7).back(), size - 1);
}

}  // namespace

}  // namespace coterie::test
