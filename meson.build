project(
  'coterie',
  'c',
  'cpp',
  version: '1.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.0',
  default_options: [
    'b_ndebug=if-release',
    'buildtype=release',
    'c_std=c99',
    'cpp_std=c++20',
    # The command looks for the plugin there.
    'libdir=lib',
    'unity_size=40',
    'warning_level=2',
  ],
)

fs = import('fs')
cpp = meson.get_compiler('cpp')
add_project_arguments(
  # Results are defined to the bit, so a*b+c must round twice.
  '-ffp-contract=off',
  # Zero is the default of every field that an initializer leaves out.
  '-Wno-missing-field-initializers',
  language: ['c', 'cpp'],
)

if get_option('unity') != 'off'
  # GCC takes the sources that a unity file includes for headers.
  add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')
endif

source_root = include_directories('.')
threads = dependency('threads')
dl = dependency('dl')

# Each library comes from the system if it is recent enough, else from its wrap.
# A release takes them all from the wraps, which are static and export nothing.
is_release = get_option('wrap_mode') == 'forcefallback'
if is_release
  wraps = ['abseil-cpp', 'cli11', 'highway', 'nlohmann_json', 'protobuf']
  wraps += get_option('tests') ? ['googletest'] : []
  supplied = run_command('python3', files('tools/dev/wraps.py'), wraps, check: false)
  assert(supplied.returncode() == 0, supplied.stderr())
endif

abseil = []
foreach part : [
  'any_invocable',
  'cleanup',
  'cord',
  'function_ref',
  'status',
  'statusor',
  'str_format',
  'strings',
  'time',
]
  abseil += dependency(
    'absl_' + part,
    version: '>=20220623',
    fallback: ['abseil-cpp', 'abseil_dep'],
    include_type: 'system',
  )
endforeach

highway = dependency(
  'libhwy',
  version: '>=1.0.3',
  fallback: ['highway', 'highway_dep'],
  include_type: 'system',
)
cli11 = dependency(
  'CLI11',
  version: '>=2.1',
  fallback: ['cli11', 'cli11_dep'],
  include_type: 'system',
)
json = dependency(
  'nlohmann_json',
  version: '>=3.10',
  fallback: ['nlohmann_json', 'json_dep'],
  include_type: 'system',
)

# The generated code, the runtimes and protoc must be of one version.
protobuf_lite = dependency(
  'protobuf-lite',
  version: '>=3.12',
  fallback: ['protobuf', 'protobuf_lite_dep'],
  include_type: 'system',
)
protobuf = dependency(
  'protobuf',
  version: protobuf_lite.version(),
  fallback: ['protobuf', 'protobuf_dep'],
  include_type: 'system',
)
protoc = find_program('protoc')

# CUDA and NCCL are loaded at run time, so only their headers are needed here.
nvcc = find_program(
  get_option('nvcc') != '' ? get_option('nvcc') : ['nvcc', '/usr/local/cuda/bin/nvcc'],
  required: get_option('cuda'),
)
with_cuda = nvcc.found()
if with_cuda
  nvcc_release = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0]
  with_cuda = nvcc_release.version_compare('>=13')
  assert(with_cuda or not get_option('cuda').enabled(), 'the GPU backends need nvcc 13, not ' + nvcc_release)
endif
cuda_headers = declare_dependency()
if with_cuda
  # What was found may be a link, through which nvcc cannot find its own parts,
  # or a wrapper script. A dry run tells where the real one is.
  nvcc = find_program(run_command('realpath', nvcc.full_path(), check: true).stdout().strip())
  nvcc_plan = run_command(nvcc, '--dryrun', '-E', '-x', 'cu', '/dev/null', check: true).stderr()
  cuda_root = fs.parent(nvcc_plan.split('#$ _HERE_=')[1].split('\n')[0])

  cuda_flags = []
  foreach folder : [cuda_root / 'include', cuda_root / 'include/cccl']
    # Naming /usr/include again would break the C++ library's #include_next.
    if fs.is_dir(folder) and folder != '/usr/include'
      cuda_flags += '-isystem' + folder
    endif
  endforeach
  with_cuda = cpp.has_header('nccl.h', args: cuda_flags, required: get_option('cuda'))
  cuda_headers = declare_dependency(compile_args: cuda_flags)
endif
summary('GPU backends', with_cuda, bool_yn: true)

# The Python package holds the plugin and the command, laid out as under a prefix.
with_python = get_option('python')
with_extension = with_python or get_option('nanobind') != ''
if with_extension
  python = import('python').find_installation(pure: false)
  package_folder = python.get_install_dir() / 'coterie'
endif
install_folders = {}
foreach name : ['bin', 'include', 'lib']
  install_folders += {name: with_python ? package_folder / name : get_option(name + 'dir')}
endforeach

subdir('c_api')
subdir('runtime')
subdir('plugin')
subdir('clients/common')
subdir('clients/cli')
if with_cuda
  subdir('clients/nccl')
endif
if with_extension
  subdir('clients/python')
endif
if not with_python
  subdir('packaging')
endif
if get_option('tests') or not with_python
  subdir('clients/examples')
endif

if get_option('tests')
  subdir('tests')
  subdir('tools/dev')
  subdir('tools/site')
endif
