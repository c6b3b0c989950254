c_api = declare_dependency(include_directories: include_directories('.'))
