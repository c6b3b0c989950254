// Part of coterie/coterie.hpp: building, saving and loading programs.
#ifndef COTERIE_CLIENT_PROGRAMS_HPP_
#define COTERIE_CLIENT_PROGRAMS_HPP_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "coterie/client/handles.hpp"
#include "coterie/client/table.hpp"
#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

// Starts a program whose allocations have these sizes, in bytes. Add its thunks
// with ProgramBuilder_AddCollective and the like.
inline ProgramBuilder MakeProgramBuilder(
    const std::vector<uint64_t>& allocation_sizes, uint32_t num_replicas,
    uint32_t num_partitions = 1) {
  Coterie_ProgramBuilder_Create_Args args{};
  args.num_replicas = num_replicas;
  args.num_partitions = num_partitions;
  args.allocation_sizes = allocation_sizes.data();
  args.num_allocations = allocation_sizes.size();
  return ProgramBuilder(ProgramBuilder_Create(args).builder);
}

// Checks the builder's thunks against each other, and gives a program of them.
inline Program BuildProgram(const ProgramBuilder& builder) {
  Coterie_ProgramBuilder_Build_Args args{};
  args.builder = builder.get();
  return Program(ProgramBuilder_Build(args).program);
}

// The program as bytes, for a compiler's cache.
inline std::string SaveProgram(const Program& program) {
  Coterie_Program_Save_Args args{};
  args.program = program.get();
  const auto saved = Program_Save(args);
  const Blob owner(saved.blob);
  return {static_cast<const char*>(saved.data), saved.size};
}

// Reads and checks what SaveProgram gave.
inline Program LoadProgram(std::string_view bytes) {
  Coterie_Program_Load_Args args{};
  args.data = bytes.data();
  args.size = bytes.size();
  return Program(Program_Load(args).program);
}

// For each group of the grouping, its devices' global ids in rank order.
inline std::vector<std::vector<int64_t>> GetDeviceGroups(const Program& program,
                                                         int32_t grouping) {
  Coterie_Program_GetDeviceGroups_Args args{};
  args.program = program.get();
  args.grouping = grouping;
  const auto found = Program_GetDeviceGroups(args);
  const Blob owner(found.blob);
  std::vector<std::vector<int64_t>> lists;
  const int64_t* next = found.devices;
  for (size_t group = 0; group < found.num_groups; ++group) {
    lists.emplace_back(next, next + found.group_sizes[group]);
    next += found.group_sizes[group];
  }
  return lists;
}

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_PROGRAMS_HPP_
