public_includes += include_directories('include')
