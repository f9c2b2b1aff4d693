// How other libraries name a ResNet's weights.
#pragma once

#include <string>
#include <vector>

namespace stretto::models::detail {

// Our name for one of timm's, torchvision's or transformers'. Any other comes back unchanged.
std::string own_resnet_name(const std::string& given);
// The other way: timm's and torchvision's name for one of ours, and transformers'.
std::string timm_resnet_name(std::string own);
std::string transformers_resnet_name(std::string own);
// Throws if the folder's config.json, where there is one, describes any other network.
void require_plain_resnet(const std::string& folder);
// The depth of the ResNet, or of the backbone, that has these weights; 0 if they aren't one's.
std::int64_t resnet_depth(const std::vector<std::string>& names);

}  // namespace stretto::models::detail
