# The watcher needs a library of this name, which `watch` makes a link to the driver. So the loader
# finds there each symbol that the watcher lacks, such as one that is newer than our header.
watched = shared_library('cuconform-watched', 'watched.cpp')

watcher = shared_library(
  'cuda-watcher',
  'watcher.cpp',
  dependencies: [layer, log],
  cpp_args: ['-DWATCHED="libcuconform-watched.so"', '-DLAYER_NEEDS_WRAPPED']
    + meson.get_compiler('cpp').get_supported_arguments('-mstringop-strategy=libcall'),  # faster
  gnu_symbol_visibility: 'inlineshidden',
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / '../reference/exports.map',
    '-Wl,-soname,libcuda.so.1',
    '-Wl,--push-state,--no-as-needed,' + watched.full_path() + ',--pop-state',
  ],
  link_depends: ['../reference/exports.map', watched],
  override_options: ['optimization=2'],
  install: true,
  install_dir: data_dir / 'watcher',
)
