public_includes += include_directories('include')
sources += {'base': files('digest.cpp', 'dtype.cpp', 'escaping.cpp', 'fields.cpp', 'files.cpp', 'format.cpp', 'json.cpp', 'setting.cpp', 'shape.cpp')}
