project(
  'cuconform',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.1',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'optimization=1', 'debug=false'],
)

cuda_include = get_option('toolkit_include')
if cuda_include == ''
  cuda_include = '/usr/local/cuda/include'
endif
# Headers only: every driver is opened at run time.
cuda_headers = declare_dependency(compile_args: ['-isystem', cuda_include])
threads = dependency('threads')
dl = dependency('dl')

subdir('harness')
subdir('tests')
