// The real NCCL: the library that the program would have used.
//
// That library calls some of its own exported functions, and the dynamic linker
// binds those calls to the drop-in. So every exported function must pass the
// real library's own handles straight back to it.
#ifndef COTERIE_CLIENTS_NCCL_REAL_LIBRARY_H_
#define COTERIE_CLIENTS_NCCL_REAL_LIBRARY_H_

#include <nccl.h>

#include <string>

// The real library's function, with the type that NCCL's header gives it:
//   COTERIE_REAL(ncclCommCount)(comm, &count);
#define COTERIE_REAL(function) COTERIE_REAL_AS(decltype(::function), function)

// The same with an explicit type, for a function that the header may lack.
#define COTERIE_REAL_AS(Type, function)                              \
  ([] {                                                              \
    static auto* const found = reinterpret_cast<std::decay_t<Type>>( \
        ::coterie::drop_in::FindReal(#function));                    \
    return found;                                                    \
  }())

namespace coterie::drop_in {

// The first call of any of these loads the library. They are thread-safe, and
// throw Error if there is no such library.
const std::string& RealPath();
bool HasReal(const char* function);
// Throws ncclInvalidUsage if the library lacks the function.
void* FindReal(const char* function);

// As NCCL_VERSION gives it, or 0 if there is no library.
int RealVersion();

// Throws Error, with the real library's own text, unless `result` is
// ncclSuccess or ncclInProgress.
void ThrowIfRealError(ncclResult_t result, const char* function);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_REAL_LIBRARY_H_
