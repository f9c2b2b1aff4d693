#pragma once

#include "stretto/run.h"

namespace stretto::recipe {

// From one sample's logits, or its value.
Prediction prediction_of(const Run& run, const std::string& input, const Tensor& outputs);
// One of `Run::samples_in`.
Prediction predict_image(const Run& run, const std::string& sample);
// The files of a sample that is a scan; none for an image.
std::vector<std::string> volumes_of(const std::string& sample);

}  // namespace stretto::recipe
