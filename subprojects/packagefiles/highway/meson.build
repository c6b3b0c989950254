project('highway', 'cpp', version: '1.2.0')

# Without it, the headers mark their functions for export.
static = '-DHWY_STATIC_DEFINE'

highway_dep = declare_dependency(
  compile_args: static,
  include_directories: '.',
  link_with: static_library(
    'hwy',
    'hwy/abort.cc',
    'hwy/aligned_allocator.cc',
    'hwy/per_target.cc',
    'hwy/print.cc',
    'hwy/targets.cc',
    cpp_args: ['-w', static],
    gnu_symbol_visibility: 'inlineshidden',
    pic: true,
  ),
)
