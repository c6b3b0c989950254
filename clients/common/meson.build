client_common = declare_dependency(
  link_with: static_library(
    'client_common',
    'home_folder.cc',
    'host_device.cc',
    'temporary_directory.cc',
    with_cuda ? ['cuda_device.cc', 'cuda_driver.cc'] : 'no_cuda_device.cc',
    include_directories: source_root,
    dependencies: [c_api, cuda_headers],
  ),
  include_directories: source_root,
  dependencies: [c_api, dl, threads],
)
