public_includes += include_directories('include')
sources += {'base': files('dtype.cpp', 'fields.cpp', 'files.cpp', 'format.cpp', 'json.cpp', 'setting.cpp', 'shape.cpp')}
