#include "stretto/base/error.h"  // where this header's contents live
