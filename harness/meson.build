harness_include = include_directories('.')
subdir('api')

fmt = dependency('fmt').partial_dependency(includes: true, compile_args: true)
json = dependency('nlohmann_json')

# Case text to checked programs. It knows the types of cuda.h, and needs no driver.
script_sources = files(
  'script/call_parser.cpp',
  'script/data.cpp',
  'script/data_file.cpp',
  'script/expand.cpp',
  'script/grammar.cpp',
  'script/module.cpp',
  'script/names.cpp',
  'script/parser.cpp',
  'script/program.cpp',
  'script/scalar.cpp',
  'script/term.cpp',
  'script/term_parser.cpp',
  'script/term_reader.cpp',
  'script/tokens.cpp',
  'script/value_types.cpp',
  'support/files.cpp',
  'support/symbols.cpp',
  'support/text.cpp',
)
script = declare_dependency(
  link_with: static_library('script', script_sources, dependencies: [api, fmt]),
  include_directories: harness_include,
  dependencies: [api, fmt, dl],
)

# One log of calls, and its views.
log_sources = files(
  'log/file.cpp',
  'log/logger.cpp',
  'log/table.cpp',
  'log/views/profile.cpp',
  'log/views/program.cpp',
  'log/views/spelling.cpp',
  'log/views/spelling_bytes.cpp',
  'log/views/spelling_host.cpp',
  'log/views/symbols.cpp',
  'log/views/trace.cpp',
  'log/walker.cpp',
)
log = declare_dependency(
  link_with: static_library('log', log_sources, dependencies: script),
  dependencies: script,
)

exec_sources = files(
  'driver/activity.cpp',
  'driver/api.cpp',
  'driver/device.cpp',
  'driver/first_calls.cpp',
  'driver/library.cpp',
  'driver/surface.cpp',
  'exec/calls/built_ins.cpp',
  'exec/calls/evaluation.cpp',
  'exec/calls/lasting.cpp',
  'exec/calls/overruns.cpp',
  'exec/calls/plain_call.cpp',
  'exec/calls/repetition.cpp',
  'exec/calls/show.cpp',
  'exec/compute/batch.cpp',
  'exec/compute/batch_run.cpp',
  'exec/kernel/arguments.cpp',
  'exec/kernel/call.cpp',
  'exec/kernel/launch.cpp',
  'exec/kernel/page_ends.cpp',
  'exec/order/hold.cpp',
  'exec/order/host_calls.cpp',
  'exec/order/job.cpp',
  'exec/order/probe.cpp',
  'exec/order/traceless_work.cpp',
  'exec/order/work.cpp',
  'exec/plan/case.cpp',
  'exec/plan/matrix.cpp',
  'exec/plan/uses.cpp',
  'exec/process/exchange.cpp',
  'exec/race/arena.cpp',
  'exec/race/description.cpp',
  'exec/race/formula.cpp',
  'exec/race/host.cpp',
  'exec/resources/child.cpp',
  'exec/resources/host_thread.cpp',
  'exec/resources/memory.cpp',
  'exec/resources/modules.cpp',
  'exec/resources/ptxas.cpp',
  'exec/resources/scratch.cpp',
  'exec/resources/transfer.cpp',
  'exec/run.cpp',
  'exec/state/allocations.cpp',
  'exec/state/features.cpp',
  'exec/state/frame.cpp',
  'exec/state/gates.cpp',
  'exec/state/ledger.cpp',
  'exec/state/leftovers.cpp',
  'exec/state/session.cpp',
  'exec/state/spins.cpp',
  'exec/state/variables.cpp',
  'exec/verbs/callbacks.cpp',
  'exec/verbs/calls.cpp',
  'exec/verbs/captures.cpp',
  'exec/verbs/computations.cpp',
  'exec/verbs/contention.cpp',
  'exec/verbs/copies.cpp',
  'exec/verbs/costs.cpp',
  'exec/verbs/flow.cpp',
  'exec/verbs/graphs.cpp',
  'exec/verbs/language.cpp',
  'exec/verbs/launches.cpp',
  'exec/verbs/lookups.cpp',
  'exec/verbs/memory.cpp',
  'exec/verbs/order.cpp',
  'exec/verbs/processes.cpp',
  'exec/verbs/properties.cpp',
  'exec/verbs/races.cpp',
  'exec/verbs/signals.cpp',
  'exec/verbs/streams.cpp',
  'exec/verbs/texts.cpp',
  'exec/verbs/threads.cpp',
  'exec/verbs/values.cpp',
  'exec/verbs/waits.cpp',
)
exec_needs = [api, script, log, dl, json, threads]
exec = declare_dependency(
  link_with: static_library('exec', exec_sources, dependencies: exec_needs),
  dependencies: exec_needs,
)

runner = executable(
  'cuconform-runner',
  files('runner/backtrace.cpp', 'runner/calls.cpp', 'runner/events.cpp', 'runner/main.cpp', 'runner/print.cpp', 'runner/second.cpp', 'runner/serve.cpp'),
  dependencies: exec,
  link_args: portable,
  install: true,
  install_dir: data_dir,
)

subdir('client')
subdir('reference')
subdir('layer')
subdir('faults')
subdir('watcher')
subdir('batches')
