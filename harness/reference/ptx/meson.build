reference_ptx = static_library(
  'reference_ptx',
  files('module.cpp'),
  include_directories: harness_include,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
reference_ptx_dep = declare_dependency(link_with: reference_ptx, include_directories: harness_include)
