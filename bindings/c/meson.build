# It is archived with the recipes, which it wraps.
c_api_sources = files('c_api.cpp')
