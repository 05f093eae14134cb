# Not named libcuda.so.1, so that it can open a library of that name.
fault_driver = shared_library(
  'cuda-faults',
  files(
    'arguments.cpp',
    'broken.cpp',
    'call.cpp',
    'catalogue.cpp',
    'entry_points.cpp',
    'exports.cpp',
    'jit.cpp',
    'launch.cpp',
    'launches.cpp',
    'lookup.cpp',
    'memory.cpp',
    'order.cpp',
    'tracking.cpp',
  ),
  dependencies: [api, dl, threads],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: portable + [
    '-Wl,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / '../reference/exports.map',
  ],
  link_depends: '../reference/exports.map',
  install: true,
  install_dir: data_dir / 'faults',
  override_options: ['optimization=0'],
)
