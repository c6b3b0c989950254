// Stands for each backend's kernels when the Meson option `kernels` is `empty`.
