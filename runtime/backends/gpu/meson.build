# Compiles each backend's kernels to a fatbin, and that to an array of bytes in the
# plugin, which so needs no CUDA runtime.
architectures = get_option('gpu_architectures')
if architectures == []
  architectures = is_release ? ['80', '90', '100', '120'] : ['90']
endif
nvcc_args = [
  '--std=c++20',
  '--fatbin',
  '--compress-mode=size',
  # Results are defined to the bit.
  '--fmad=false',
  '--ftz=false',
  '--prec-div=true',
  '-I' + meson.project_source_root(),
  '-I' + meson.project_build_root(),
  '-I' + meson.project_source_root() / 'c_api',
]
# PTX serves the GPUs that have no machine code here, but only those of its own
# compute capability or higher. So that of 120 would not serve sm_110, while that
# of an architecture before 90 would lack multimem.
ptx_architecture = '100' in architectures ? '100' : architectures[-1]
all_images = ['-gencode=arch=compute_@0@,code=compute_@0@'.format(ptx_architecture)]
foreach architecture : architectures
  all_images += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture)
endforeach
images = all_images
if get_option('kernels') != 'optimized'
  nvcc_args += '--Ofast-compile=max'
  # The oldest and the newest architecture take both sides of every test of it.
  images = architectures.length() > 1 ? [all_images[1], all_images[-1]] : [all_images[1]]
endif
if get_option('werror')
  nvcc_args += '--Werror=all-warnings'
endif

kernels_folder = meson.current_build_dir()
embed = find_program('embed.sh')
empty_kernels = files('../../cuda/kernels/empty.cu')
embedded_kernels = []
foreach backend : ['common', 'peer', 'nccl']
  fatbin = custom_target(
    input: get_option('kernels') == 'empty' ? empty_kernels : backend / 'kernels/kernels.cu',
    output: backend + '.fatbin',
    depfile: backend + '.fatbin.d',
    # The common kernels are few, so they always have every image, for a test to check.
    command: [nvcc, nvcc_args, backend == 'common' ? all_images : images, '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
  )
  embedded_kernels += custom_target(
    input: fatbin,
    output: backend + '_fatbin.c',
    command: [embed, 'coterie_@0@_fatbin'.format(backend), '@INPUT@'],
    capture: true,
  )
endforeach

# For the kernels of the examples and the tests.
nvcc_args += images
