"""The suite `gpu-quick`: a selection of the GPU tests that takes minutes."""
