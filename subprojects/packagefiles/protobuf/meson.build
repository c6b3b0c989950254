project('protobuf', 'cpp', version: '3.21.12')

fs = import('fs')
threads = dependency('threads')

common = {
  'cpp_args': '-w',
  'dependencies': threads,
  'gnu_symbol_visibility': 'inlineshidden',
  'include_directories': 'src',
}

# These leave macros behind or repeat a name, and so cannot share a unity file.
loners = [
  'arenaz_sampler.cc',
  'command_line_interface.cc',
  'file.cc',
  'generated_message_reflection.cc',
  'generated_message_tctable_full.cc',
  'generated_message_tctable_lite.cc',
  'helpers.cc',
  'inlined_string_field.cc',
  'plugin.pb.cc',
]

# Upstream's own lists, less the utilities, the well-known types and the
# generators for other languages.
libraries = {}
foreach library : ['protobuf-lite', 'protobuf', 'protoc']
  together = []
  apart = []
  foreach line : fs.read(f'cmake/lib@library@.cmake').split('\n')
    path = line.strip().replace('${protobuf_SOURCE_DIR}/', '')
    name = fs.name(path)
    folder = fs.name(fs.parent(path))
    if name in loners
      apart += folder in ['protobuf', 'compiler', 'cpp'] ? [path] : []
    elif name.endswith('.pb.cc')
      together += name == 'descriptor.pb.cc' ? [path] : []
    elif name.endswith('.cc') and folder in ['protobuf', 'io', 'stubs', 'compiler', 'cpp']
      together += path
    endif
  endforeach
  # The compiler runs on a few small files, and only the command reads text format.
  options = {'protoc': ['optimization=0'], 'protobuf': ['optimization=1']}.get(library, [])
  libraries += {
    library: [
      static_library(library, together, override_options: options + 'unity_size=10', kwargs: common),
      static_library(library + '-apart', apart, override_options: options + 'unity=off', kwargs: common),
    ],
  }
endforeach

protobuf_lite_dep = declare_dependency(
  include_directories: 'src',
  dependencies: threads,
  link_with: libraries['protobuf-lite'],
)
protobuf_dep = declare_dependency(dependencies: protobuf_lite_dep, link_with: libraries['protobuf'])

meson.override_find_program(
  'protoc',
  executable(
    'protoc',
    'protoc_main.cc',
    link_with: [libraries['protoc'], libraries['protobuf'], libraries['protobuf-lite']],
    kwargs: common,
  ),
)
