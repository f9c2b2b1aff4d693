// Precompiled for the tests.
#include "tests/support/testing.h"
#include "tools/packaging/precompiled/library.h"
