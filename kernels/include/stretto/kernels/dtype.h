#include "stretto/base/dtype.h"  // where this header's contents live
