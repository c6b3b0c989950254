// Takes the place of cuda_device.cc in a build without the CUDA Toolkit.
#include "clients/common/device.h"
#include "coterie/coterie.hpp"

namespace coterie::client {

std::unique_ptr<Device> MakeCudaDevice(int /*device_ordinal*/) {
  throw Error(COTERIE_CODE_UNAVAILABLE,
              "this program was built without the CUDA Toolkit");
}

}  // namespace coterie::client
