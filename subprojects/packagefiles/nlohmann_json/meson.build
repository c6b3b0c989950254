project('nlohmann_json', 'cpp', version: '3.11.3')

json_dep = declare_dependency(include_directories: 'include')
