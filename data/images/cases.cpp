#include "data/images/cases.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/format.h"
#include "data/images/folders.h"
#include "data/images/windows.h"
#include "stretto/autograd/ops.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

namespace fs = std::filesystem;
using Cases = std::map<std::string, Case>;

constexpr int64_t kMaxClasses = 32767;
constexpr std::pair<const char*, const char*> kRenamedChannels[] = {
    {"-t2f", "_flair"}, {"-t1n", "_t1"}, {"-t1c", "_t1ce"}, {"-t2w", "_t2"}};

fs::path first_present(const fs::path& parent, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (is_present(parent / name)) return parent / name;
  }
  return {};
}

fs::path images_in(const fs::path& root) { return first_present(root, {"images", "imagesTr"}); }
fs::path masks_in(const fs::path& root) {
  return first_present(root, {"labels", "labelsTr", "masks", "annotations"});
}

bool is_scan_mask(const std::string& file) {
  const std::string stem = stem_of(file);
  return stem.ends_with("_seg") || stem.ends_with("-seg");
}

// BraTS renamed its channels in 2023. Either set of names gives the same order.
void sort_channels(std::vector<std::string>& paths) {
  const auto key = [](const std::string& path) {
    const std::string stem = stem_of(path);
    for (const auto& [newer, older] : kRenamedChannels) {
      if (stem.ends_with(newer)) return stem.substr(0, stem.size() - 4) + older;
    }
    return std::string(stem);
  };
  std::sort(paths.begin(), paths.end(),
            [&](const std::string& a, const std::string& b) { return key(a) < key(b); });
}

// nnU-Net ends the name of each of a scan's channels in _0000, _0001 and so on.
bool has_channel_number(const std::string& stem) {
  return stem.size() > 5 && stem[stem.size() - 5] == '_' &&
         stem.find_first_not_of("0123456789", stem.size() - 4) == std::string::npos;
}

Cases paired(const fs::path& images, const fs::path& masks) {
  std::set<std::string> mask_names;
  for (const std::string& file : files_below(masks)) mask_names.insert(stem_of(file));
  Cases cases;
  for (const std::string& file : files_below(images)) {
    if (kind_of(file) == FileKind::other) continue;
    const std::string stem = stem_of(file);
    const std::string scan = has_channel_number(stem) ? stem.substr(0, stem.size() - 5) : stem;
    if (!mask_names.contains(stem) && mask_names.contains(scan)) {
      std::vector<std::string>& channels = cases.try_emplace(scan, Case{scan}).first->second.inputs;
      channels.push_back(images / file);
      if (channels.size() > 1 && kind_of(file) == FileKind::image)
        fail<FileError>("'{}' is a further channel of '{}', and only volumes can have those.",
                        channels[1], scan);
    } else if (!cases.try_emplace(stem_of(file), Case{stem_of(file), {images / file}}).second)
      fail<FileError>("'{}' has two images named '{}', so their masks can't be told apart.",
                      images.string(), stem_of(file));
  }
  int64_t unused = 0;
  for (const std::string& file : files_below(masks)) {
    if (kind_of(file) == FileKind::other) continue;
    if (const auto found = cases.find(stem_of(file)); found != cases.end())
      found->second.mask = masks / file;
    else ++unused;
  }
  if (unused > 0)
    notify(formatted("{} mask(s) in '{}' have no image of their name.", unused, masks.string()));
  return cases;
}

Cases in_own_folders(const fs::path& root) {
  Cases cases;
  for (const std::string& file : files_below(root)) {
    const std::string name = fs::path(file).parent_path();
    if (kind_of(file) != FileKind::volume || name.empty()) continue;
    Case& scan = cases.try_emplace(name, Case{name}).first->second;
    if (is_scan_mask(file)) scan.mask = root / file;
    else scan.inputs.push_back(root / file);
  }
  for (auto& [name, scan] : cases) sort_channels(scan.inputs);
  return cases;
}

// Clears `eval_fraction` if the layout has splits of its own.
Cases in_any_layout(const fs::path& root, data::Split split, double& eval_fraction) {
  if (const fs::path images = images_in(root), masks = masks_in(root);
      !images.empty() && !masks.empty()) {
    const fs::path training = first_present(images, {"training", "train"});
    const fs::path held_out = first_present(images, {"validation", "val", "valid"});
    if (training.empty()) return paired(images, masks);
    if (!held_out.empty()) eval_fraction = 0;
    for (const std::string& name : subfolders(images)) {
      if (split == data::Split::train && name != training.filename() && name != held_out.filename())
        notify(formatted("'{}' is not used.", (images / name).string()));
    }
    const fs::path part =
        (split == data::Split::test && !held_out.empty() ? held_out : training).filename();
    return paired(images / part, masks / part);
  }
  const fs::path part = (root / "").parent_path();
  const fs::path above = part.parent_path().parent_path();
  if (images_in(above) == part.parent_path() && !masks_in(above).empty())
    return paired(part, masks_in(above) / part.filename());
  return in_own_folders(root);
}

}  // namespace

std::vector<Case> find_cases(const std::string& folder, data::Split split, double eval_fraction) {
  std::vector<std::string> names;
  std::vector<Case> cases;
  for (auto& [name, found] : in_any_layout(folder, split, eval_fraction)) {
    names.push_back(name);
    cases.push_back(std::move(found));
  }
  if (cases.empty())
    fail<FileError>(
        "'{}' has no images with masks. It needs the folders images and labels (or masks, or "
        "annotations), or imagesTr and labelsTr, or a folder for each scan with a *_seg.nii.gz in "
        "it.",
        folder);
  keep_marked(cases, in_split(names, split, {.eval_fraction = eval_fraction}));
  return cases;
}

std::vector<std::string> channels_in(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& file : files_below(folder)) {
    if (kind_of(file) == FileKind::volume && !is_scan_mask(file))
      paths.push_back(fs::path(folder) / file);
  }
  sort_channels(paths);
  return paths;
}

std::vector<std::string> numbered_channels(const std::string& first) {
  std::vector<std::string> paths{first};
  const std::string stem = stem_of(first);
  while (stem.ends_with("_0000")) {
    std::string next = formatted("{}{:04}{}", stem.substr(0, stem.size() - 4), paths.size(),
                                 first.substr(stem.size()));
    if (!is_present(next)) break;
    paths.push_back(std::move(next));
  }
  return paths;
}

Tensor labels_of(const Tensor& mask, const std::string& path, const data::MaskOptions& options) {
  const int first = options.reduce_zero_label ? 1 : 0;
  Tensor labels = mask.to(DType::i32).contiguous();
  for (std::int32_t& label : std::span(labels.data<std::int32_t>(), labels.numel())) {
    if (const auto listed = std::ranges::find(options.values, label);
        listed != options.values.end()) {
      label = static_cast<std::int32_t>(listed - options.values.begin());
      continue;
    }
    const bool is_ignored = label == options.ignore_index || (label == 0 && first == 1);
    if (!is_ignored && !options.values.empty())
      fail<FileError>("the mask '{}' has the value {}, which is not among mask_values.", path,
                      label);
    if (!is_ignored && (label < 0 || label >= kMaxClasses))
      fail<FileError>("the mask '{}' has the value {}, and classes go from 0 to {}.", path, label,
                      kMaxClasses - 1);
    label = is_ignored ? kUnlabelled : label - first;
  }
  return labels;
}

}  // namespace stretto::detail
