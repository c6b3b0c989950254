// Supplies the constant inputs of a thunk's RMSNorm, and checks its result.
#ifndef COTERIE_CLIENTS_CLI_PROGRAM_NORM_CHECKER_H_
#define COTERIE_CLIENTS_CLI_PROGRAM_NORM_CHECKER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "clients/cli/program/program_file.h"
#include "clients/cli/support/catalog.h"

namespace coterie::cli {

// Gives `count` ones of the type f32, f16 or bf16.
std::vector<std::byte> FloatOnes(const ElementType& type, size_t count);

// Counts the elements of `normed` that differ by more than rounding from the
// norm of `rows`, when the weights and the output's scale are ones.
uint64_t CountWronglyNormed(const proto::RmsNorm& norm, const ElementType& type,
                            std::span<const std::byte> rows,
                            std::span<const std::byte> normed);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_PROGRAM_NORM_CHECKER_H_
