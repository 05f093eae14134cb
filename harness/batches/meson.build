# The kernels of cases/compiler, with the results that the oracle expects of them.
package = meson.project_source_root() / 'tools' / 'cuconform'
oracle_sources = files(package / 'support' / 'dice.py', '../../cases/compiler/every-input.digests')
foreach name : ['approximate', 'assembly', 'batch', 'fixed', 'floats', 'forms', 'generator',
                'kernel', 'known', 'listing', 'liveness', 'matrix', 'meanings', 'operands', 'oracle',
                'pairs', 'pipeline', 'sweep', 'table', 'tiles', 'values', 'warpgroup']
  oracle_sources += files(package / 'compiler' / name + '.py')
endforeach

writer = files('../../tools/bootstrap/write_batches.py')
batches = []
# Each list takes a process of its own.
foreach names : [
  ['approximate', 'bits', 'carry', 'compare', 'integer', 'memory', 'pairs', 'sample', 'warp'],
  ['convert', 'every-input', 'every-input-sm-90', 'float', 'half', 'kernels', 'sm-80',
   'sm-86', 'sm-89', 'sm-90'],
  ['matrix', 'matrix-sm-80', 'matrix-sm-89', 'matrix-sm-90', 'matrix-sm-90a', 'pairs-16', 'pairs-64',
   'pipelines-sm-80', 'pipelines-sm-90', 'pipelines-sm-90a'],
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
