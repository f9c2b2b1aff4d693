public_includes += include_directories('include')
sources += files(
  'batch.cpp',
  'byte_stream.cpp',
  'dataset.cpp',
  'delimited.cpp',
  'idx.cpp',
  'image_sets.cpp',
  'json_lines.cpp',
  'loader.cpp',
  'table.cpp',
  'table_encoder.cpp',
  'table_encoder_json.cpp',
  'table_split.cpp',
  'text_file.cpp',
  'transforms.cpp',
)
