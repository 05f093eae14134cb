subdir('ptx')

# Its threads outlive any dlclose, hence nodelete.
reference_driver = shared_library(
  'cuda',
  files(
    'capture.cpp',
    'context.cpp',
    'copy.cpp',
    'device.cpp',
    'error.cpp',
    'event.cpp',
    'exports.cpp',
    'function.cpp',
    'graph.cpp',
    'graph_exec.cpp',
    'jit.cpp',
    'launch.cpp',
    'memory.cpp',
    'memset.cpp',
    'module.cpp',
    'pointer.cpp',
    'scheduler.cpp',
    'settings.cpp',
    'stream.cpp',
    'thread.cpp',
    'transfer.cpp',
    'values.cpp',
  ),
  soversion: '1',
  dependencies: [api, reference_ptx_dep, threads],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: [
    '-Wl,-Bsymbolic',
    '-Wl,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
)
