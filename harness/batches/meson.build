# The kernels of cases/compiler, with the results that the oracle expects of them.
package = meson.project_source_root() / 'tools' / 'cuconform'
oracle_sources = files(package / 'support' / 'dice.py', package / 'compiler' / 'digests.txt')
foreach name : ['approximate', 'assembly', 'batch', 'fixed', 'floats', 'forms', 'generator',
                'kernel', 'known', 'liveness', 'meanings', 'operands', 'oracle', 'pairs', 'sweep', 'table',
                'values']
  oracle_sources += files(package / 'compiler' / name + '.py')
endforeach

writer = files('../../tools/bootstrap/write_batches.py')
batches = []
# Each list takes a process of its own.
foreach names : [
  ['approximate', 'bits', 'carry', 'compare', 'integer', 'memory', 'pairs', 'sample', 'warp'],
  ['convert', 'every-input', 'every-input-sm-90', 'float', 'half', 'kernels', 'sm-80',
   'sm-86', 'sm-89', 'sm-90'],
]
  outputs = []
  foreach name : names
    outputs += name + '.ptx'
  endforeach
  batches += custom_target(
    command: [python, '-B', writer, '@OUTPUT@'],
    output: outputs,
    depend_files: oracle_sources,
    build_by_default: true,
    install: true,
    install_dir: data_dir / 'batches',
  )
endforeach
