# The tables come from the headers when the build is configured, so that linters find them too.
# Naming the files makes Meson do it again when one of them changes.
generator = meson.project_source_root() / 'tools' / 'headers'
run_command(
  python, '-B', files(generator / 'generate.py'),
  meson.current_build_dir(),
  files(cuda_include / 'cuda.h'),
  meson.get_compiler('cpp').cmd_array(),
  check: true,
)
fs = import('fs')
foreach part : ['header.py', 'type_table.py']
  fs.read(generator / part)
endforeach

api_sources = files('additions.cpp',  'facts.cpp', 'pointer_table.cpp', 'pointers.cpp', 'reading.cpp', 'types.cpp')
api_headers = declare_dependency(include_directories: harness_include, dependencies: cuda_headers)
api = declare_dependency(
  link_with: static_library('api', api_sources, dependencies: api_headers),
  dependencies: api_headers,
)
