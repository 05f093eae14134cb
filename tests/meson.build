doctest = dependency('doctest', required: false)
