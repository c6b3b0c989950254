project('cli11', 'cpp', version: '2.4.1')

cli11_dep = declare_dependency(include_directories: 'include')
