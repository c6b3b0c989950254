// The reductions of the CPU backends.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_COMMON_REDUCE_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_COMMON_REDUCE_H_

#include <cstddef>

#include "absl/types/span.h"
#include "runtime/base/element_type.h"

namespace coterie::cpu {

// Reduces `size` bytes of each input, first to last, with the best instruction
// set of this processor. The output may be one of the inputs, and the inputs
// need no alignment. An average is the sum over `divisor`, or by default over
// the number of inputs.
void Reduce(ElementType type, Reduction reduction,
            absl::Span<const std::byte* const> inputs, std::byte* output,
            size_t size, int divisor = 0);

// These convert `count` elements between a float that is narrower than f32 and
// f32, as a reduction does at its start and its end. `from` needs no alignment.
void WidenToF32(ElementType type, const std::byte* from, std::byte* to,
                size_t count);
void NarrowFromF32(ElementType type, const std::byte* from, std::byte* to,
                   size_t count);

// The instruction set that Reduce uses, such as "AVX2".
const char* InstructionSetName();

}  // namespace coterie::cpu

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_COMMON_REDUCE_H_
