#include "tests/support/kernels/launcher.h"
#include "tests/support/require.h"

namespace coterie::test {

GpuFunction LoadGpuFunction(client::Device& /*device*/, const char* /*name*/) {
  throw Skip("the tests were built without nvcc");
}

}  // namespace coterie::test
