public_includes += include_directories('include')
sources += {'base': files('base64.cpp', 'digest.cpp', 'dtype.cpp', 'escaping.cpp', 'fields.cpp', 'files.cpp', 'format.cpp', 'json.cpp', 'setting.cpp', 'shape.cpp')}
