#include "stretto/base/shape.h"  // where this header's contents live
