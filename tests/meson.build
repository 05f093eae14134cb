doctest = dependency('doctest', required: false)
# Debian's package describes itself only to CMake.
if not doctest.found() and meson.get_compiler('cpp').has_header('doctest/doctest.h')
  doctest = declare_dependency()
endif

if doctest.found()
  script_tests = executable(
    'script_tests',
    files('unit/script_parse.cpp', 'unit/api_rows.cpp', 'unit/page_ends.cpp', '../harness/exec/kernel/page_ends.cpp'),
    dependencies: [doctest, script],
    override_options: ['optimization=0'],
  )
  test('script', script_tests, suite: 'unit', timeout: 120)

  ptx_tests = executable(
    'ptx_tests',
    # The first file brings in doctest's main.
    files('unit/ptx_parse.cpp', 'unit/ptx_arithmetic.cpp', 'unit/ptx_run.cpp', 'unit/ptx_weak.cpp'),
    dependencies: [doctest, reference_ptx_dep, threads],
    override_options: ['optimization=0', 'unity=on'],
  )
  test('ptx', ptx_tests, suite: 'unit', timeout: 120)

  reference_tests = executable(
    'reference_tests',
    files(
      'unit/reference_client.cpp',
      'unit/reference_devices.cpp',
      'unit/reference_graph.cpp',
      'unit/reference_launch.cpp',
      'unit/reference_memory.cpp',
      'unit/reference_order.cpp',
      'unit/reference_reuse.cpp',
    ),
    dependencies: [api, dl, doctest, threads],
    override_options: ['optimization=0'],
  )
  foreach personality : ['prompt', 'lazy', 'serial', 'random', 'weak', 'reuse']
    test(
      'reference-' + personality,
      reference_tests,
      env: {'CUCONFORM_PERSONALITY': personality, 'REFERENCE_DRIVER': reference_driver.full_path()},
      depends: reference_driver,
      suite: 'unit',
      timeout: 120,
    )
  endforeach
endif

# tests/ci/test_libfuzzer.py builds these with clang.
if get_option('libfuzzer')
  foreach name, part : {'case_parser': script, 'log_reader': log, 'ptx_parser': reference_ptx_dep}
    executable(name, 'fuzzers' / name + '.cpp', dependencies: part, link_args: '-fsanitize=fuzzer')
  endforeach
endif

suite_env = {
  'CUCONFORM_BUILD': meson.project_build_root(),
  'PYTHONPATH': meson.project_source_root() / 'tools',
}
test('suite', python, args: files('support/run_installed_driver.py'), env: suite_env, depends: runner,
     suite: 'cases', is_parallel: false, timeout: 900)
test('suite-on-reference', python, args: ['-m', 'cuconform', 'run', '--driver', 'reference'],
     env: suite_env, depends: [runner, reference_driver], suite: 'cases', is_parallel: false,
     timeout: 900)
