// Precompiled for the tests.
#include "tests/support/testing.h"
#include "tools/precompiled/library.h"
