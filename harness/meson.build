harness_include = include_directories('.')
api = declare_dependency(include_directories: harness_include, dependencies: cuda_headers)
subdir('reference')
