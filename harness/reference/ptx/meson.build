reference_ptx_sources = files(
  'access.cpp',
  'arithmetic.cpp',
  'declarations.cpp',
  'decode_async.cpp',
  'decode_compute.cpp',
  'decode_effects.cpp',
  'decode_matrix.cpp',
  'grid.cpp',
  'interpreter.cpp',
  'matrices.cpp',
  'module.cpp',
  'opcode.cpp',
  'parser.cpp',
  'reals.cpp',
  'symbols.cpp',
  'threads.cpp',
  'tokens.cpp',
  'weak_memory.cpp',
)
reference_ptx = static_library(
  'reference_ptx',
  reference_ptx_sources,
  include_directories: harness_include,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  # One translation unit builds several times faster, and lets the interpreter's loop inline.
  override_options: ['unity=on', 'unity_size=32'],
)
reference_ptx_dep = declare_dependency(link_with: reference_ptx, include_directories: harness_include)
