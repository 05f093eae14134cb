doctest = dependency('doctest', required: false)

if doctest.found()
  reference_tests = executable(
    'reference_tests',
    files(
      'unit/reference_client.cpp',
      'unit/reference_graph.cpp',
      'unit/reference_launch.cpp',
      'unit/reference_memory.cpp',
      'unit/reference_order.cpp',
    ),
    dependencies: [api, dl, doctest, threads],
    override_options: ['optimization=0'],
  )
  foreach personality : ['prompt', 'lazy', 'serial', 'random', 'weak']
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
