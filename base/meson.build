public_includes += include_directories('include')
sources += {'base': files('dtype.cpp', 'files.cpp', 'format.cpp', 'json.cpp', 'shape.cpp')}
