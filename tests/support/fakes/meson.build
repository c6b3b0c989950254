# On LD_LIBRARY_PATH, this folder gives a process a GPU that runs on CPU threads.
fakes_directory = meson.current_build_dir()
fakes = []
