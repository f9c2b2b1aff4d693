# It is archived with the recipes, which it wraps.
c_api_sources = files('c_api.cpp')
# These need no recipe, so they are in the library itself.
c_model_sources = files('calls.cpp', 'model.cpp')
