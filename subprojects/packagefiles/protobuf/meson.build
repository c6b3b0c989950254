project('protobuf', 'cpp', version: '3.21.12')

fs = import('fs')
threads = dependency('threads')

# Upstream's own lists, less the generators for other languages.
sources = {}
foreach library : ['protobuf-lite', 'protobuf', 'protoc']
  paths = []
  foreach line : fs.read(f'cmake/lib@library@.cmake').split('\n')
    parts = line.strip().split('/')
    is_wanted = parts.length() != 7 or parts[4] != 'compiler' or parts[5] == 'cpp'
    if parts[0] == '${protobuf_SOURCE_DIR}' and parts[-1].endswith('.cc') and is_wanted
      paths += line.strip().replace('${protobuf_SOURCE_DIR}/', '')
    endif
  endforeach
  sources += {library: paths}
endforeach

common = {
  'cpp_args': '-w',
  'dependencies': threads,
  'gnu_symbol_visibility': 'inlineshidden',
  'include_directories': 'src',
}
lite = static_library('protobuf-lite', sources['protobuf-lite'], pic: true, kwargs: common)
full = static_library('protobuf', sources['protobuf'], link_with: lite, kwargs: common)

protobuf_lite_dep = declare_dependency(
  include_directories: 'src',
  dependencies: threads,
  link_with: lite,
)
protobuf_dep = declare_dependency(dependencies: protobuf_lite_dep, link_with: full)

meson.override_find_program(
  'protoc',
  executable(
    'protoc',
    'protoc_main.cc',
    sources['protoc'],
    link_with: full,
    # It runs twice, on one small file.
    override_options: ['optimization=0'],
    kwargs: common,
  ),
)
