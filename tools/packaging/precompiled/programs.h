// Precompiled for the recipes and the program.
#include "stretto/stretto.h"
#include "tools/packaging/precompiled/library.h"
