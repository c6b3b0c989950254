# The algorithms of CPU ranks across machines. Each is the file NAME.cc in this folder,
# and this is the only list of them.
network_algorithms = [
  'chain',
  'channel',
  'one_shot',
  'ring',
  'two_shot',
]

foreach name : network_algorithms
  network_sources += files(name + '.cc')
endforeach
