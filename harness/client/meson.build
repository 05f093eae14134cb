client = executable(
  'cuconform-client',
  files('collective.cpp', 'library.cpp', 'main.cpp', 'nvml.cpp', 'runtime.cpp'),
  dependencies: [script, dl, json, threads],
  link_args: portable,
  install: true,
  install_dir: data_dir / 'client',
)

# NVIDIA's own runtimes, with their licences.
runtimes = []
foreach version, wheel : {'11.8': '-cu11', '12.0': '-cu12', '12.9': '-cu12', '13.0': ''}
  runtimes += custom_target(
    command: [python, '-B', files('../../tools/bootstrap/fetch_runtime.py'),
              f'nvidia-cuda-runtime@wheel@==@version@.*', host_machine.cpu_family(), '@OUTPUT@'],
    output: [f'libcudart-@version@.so', f'libcudart-@version@-LICENSE'],
    build_by_default: true,
    install: true,
    install_dir: data_dir / 'client',
  )
endforeach
