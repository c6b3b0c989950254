#include "tests/c_api/every_function.h"

extern "C" __global__ void every_function(
    const __grid_constant__ Coterie_KernelCommunicator communicator,
    const __grid_constant__ Coterie_KernelWindow window,
    const Coterie_KernelMetadataHeader* metadata, bool* succeeded) {
  *succeeded = coterie::test::UseEveryFunction(communicator, window, *metadata);
}

extern "C" __global__ void pass_on(
    const __grid_constant__ Coterie_KernelSignals signals,
    const __grid_constant__ Coterie_KernelWindow window, const int* word,
    bool* succeeded) {
  *succeeded = coterie::test::PassOn(signals, window, word);
}
