public_includes += include_directories('include')
sources += files('dtype.cpp', 'files.cpp', 'format.cpp', 'json.cpp', 'shape.cpp')
