project(
  'cuconform',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.1',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'optimization=1', 'debug=false'],
)

python = import('python').find_installation(pure: false)

# The wheel's header is newer than most toolkits', so cases can call what the newest drivers have.
cuda_include = get_option('toolkit_include')
if cuda_include == ''
  cuda_include = run_command(python, files('tools/bootstrap/cuda_headers.py'), check: true).stdout().strip()
endif
# Headers only: every driver is opened at run time. Naming /usr/include would break #include_next.
cuda_headers = declare_dependency(
  compile_args: cuda_include == '/usr/include' ? [] : ['-isystem', cuda_include],
)
threads = dependency('threads')
dl = dependency('dl')

# GPU nodes often have an older libstdc++ than the machine that builds a bundle or a wheel.
portable = ['-static-libstdc++', '-static-libgcc']
if get_option('b_sanitize') != 'none' or not meson.get_compiler('cpp').has_multi_link_arguments(portable)
  portable = []
endif

# An installation mirrors build/harness in the package's `data`; see tools/cuconform/support/layout.py.
data_dir = python.get_install_dir() / 'cuconform' / 'data'
install_subdir('tools/cuconform', install_dir: python.get_install_dir())
install_subdir('cases', install_dir: data_dir)
install_subdir('ptx', install_dir: data_dir)
install_data('LICENSE', install_dir: data_dir)

subdir('harness')
subdir('tests')

# What users need: everything but the tests.
alias_target('binaries', runner, client, runtimes, reference_driver, fault_driver, watcher)
alias_target('product', runner, client, runtimes, reference_driver, fault_driver, watcher, batches)
