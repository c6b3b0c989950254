// The sizes that argument structs had when they were first released. They come
// from the frozen header, so a mistake in the plugin cannot change them.
#ifndef COTERIE_TESTS_ABI_FIRST_SIZES_H_
#define COTERIE_TESTS_ABI_FIRST_SIZES_H_

#include <cstddef>
#include <optional>
#include <string_view>

namespace coterie::test {

// The `struct_size` that a caller of release 1.0 passes to `function`, or
// nothing if that release lacks the function.
std::optional<size_t> SizeInFirstRelease(std::string_view function);

}  // namespace coterie::test

#endif  // COTERIE_TESTS_ABI_FIRST_SIZES_H_
