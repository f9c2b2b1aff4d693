#include "stretto/base/device.h"  // where this header's contents live
