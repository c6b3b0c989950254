# The algorithms of the host backend. Each is the file NAME.cc in this folder, and
# this is the only list of them.
host_algorithms = [
  'channel',
  'direct',
  'eager',
  'one_process',
  'one_shot',
  'two_shot',
]

foreach name : host_algorithms
  algorithm_sources += files(name + '.cc')
endforeach
