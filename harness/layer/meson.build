# What makes a shared library a libcuda that forwards to another; see layer.hpp.
layer = declare_dependency(
  sources: files('exports.cpp', 'forward.cpp'),
  dependencies: [api, dl, threads],
  link_args: portable + ['-Wl,-z,nodelete'],
)
