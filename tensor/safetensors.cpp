// The format: the header's length as 8 little-endian bytes, a JSON header, then the raw values.
#include "stretto/tensor/safetensors.h"

#include <algorithm>
#include <set>

#include "base/digest.h"
#include "base/files.h"
#include "base/format.h"
#include "base/json.h"
#include "tensor/raw.h"
#include "tensor/weight_files.h"

namespace stretto {
namespace {

using detail::dump_json;
using detail::Json;
using detail::parse_json;
using detail::try_parse_json;

static_assert(std::endian::native == std::endian::little);
constexpr std::array kTypeNames = {"BOOL", "U8",   "I32", "I64",
                                   "F16",  "BF16", "F32", "F64"};  // in DType's order
constexpr const char* kMetadataKey = "__metadata__";
constexpr std::uint64_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

// The checksum is that of the whole file with zeros in its place. It has two keys, so that damage
// to one can't make the file look as if it never had a checksum.
constexpr const char* kChecksumKey = "stretto_checksum";
constexpr const char* kHasChecksumKey = "stretto_has_checksum";
constexpr std::string_view kBlankChecksum = "xxh64:0000000000000000";

bool has_checksum(const Metadata& metadata) {
  return metadata.contains(kChecksumKey) || metadata.contains(kHasChecksumKey);
}

struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  int64_t begin;
  int64_t end;
};

int64_t whole_number(const Json& value) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() >> 62U != 0)
    fail<ValueError>("{} is not a valid size", dump_json(value));
  return value.get<int64_t>();
}

Entry parse_entry(const std::string& name, const Json& fields) {
  const auto type = fields.at("dtype").get<std::string>();
  const auto known = std::find(kTypeNames.begin(), kTypeNames.end(), type);
  if (known == kTypeNames.end())
    fail<ValueError>("tensor '{}' has type {}, and Stretto reads {}", name, type,
                     join({kTypeNames.begin(), kTypeNames.end()}));
  const Json& offsets = fields.at("data_offsets");
  Entry entry{name,
              static_cast<DType>(known - kTypeNames.begin()),
              {},
              whole_number(offsets.at(0)),
              whole_number(offsets.at(1))};
  for (const Json& size : fields.at("shape").get_ref<const Json::array_t&>())
    entry.shape.push_back(whole_number(size));
  if (entry.end - entry.begin != entry.shape.numel() * size_of(entry.dtype)) {
    fail<ValueError>("tensor '{}' of shape {} and type {} is given {} bytes", name, entry.shape,
                     type, entry.end - entry.begin);
  }
  return entry;
}

// In file order, and checked to be contiguous, so that they can't claim more than the file holds.
std::vector<Entry> parse_header(const std::string& text, Metadata* metadata) {
  const Json header = parse_json(text);
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.get_ref<const Json::object_t&>()) {
    if (name != kMetadataKey) entries.push_back(parse_entry(name, fields));
    else if (metadata != nullptr && !fields.is_null()) *metadata = fields.get<Metadata>();
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end)
      fail<ValueError>("tensor '{}' doesn't start where the one before it ends", entry.name);
    end = entry.end;
  }
  return entries;
}

void write_plainly(const NamedTensors& tensors, const Metadata& metadata,
                   const std::function<void(std::string_view)>& write) {
  // Wide types go first, so that every tensor is aligned for those who map the file.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    return size_of(a.second.dtype()) > size_of(b.second.dtype());
  });

  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    if (name == kMetadataKey)
      fail<ValueError>("save_safetensors: the format reserves the name '{}'.", name);
    const int64_t end = offset + tensor.numel() * size_of(tensor.dtype());
    header[name] = {{"dtype", kTypeNames.at(static_cast<std::size_t>(tensor.dtype()))},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = dump_json(header);
  text.resize(kernels::round_up(std::ssize(text), kLengthBytes), ' ');
  const auto length = std::bit_cast<std::array<char, kLengthBytes>>(std::uint64_t{text.size()});

  write({length.data(), length.size()});
  write(text);
  for (const auto& [name, tensor] : ordered) {
    const Tensor values =
        detail::conformed(detail::moved_to(tensor, Device::cpu()), tensor.dtype());
    write({array_of(values).as<char>(),
           static_cast<std::size_t>(values.numel() * size_of(values.dtype()))});
  }
}

void write_all(const NamedTensors& tensors, Metadata metadata,
               const std::function<void(std::string_view)>& write) {
  if (has_checksum(metadata)) {
    metadata[kChecksumKey] = kBlankChecksum;
    metadata[kHasChecksumKey] = "true";
    const detail::Digest digest;
    write_plainly(tensors, metadata, [&](std::string_view bytes) { digest.add(bytes); });
    metadata[kChecksumKey] = digest.text();
  }
  write_plainly(tensors, metadata, write);
}

// Reads bytes in memory as if they were a file.
struct Bytes {
  std::string_view all;

  void require_size(int64_t bytes) const {
    if (bytes > std::ssize(all))
      fail<FileError>("safetensors of {} bytes are cut short: they need {}.", all.size(), bytes);
  }
  void read(int64_t offset, void* to, int64_t bytes) const {
    require_size(offset + bytes);
    all.copy(static_cast<char*>(to), bytes, offset);
  }
};

struct Header {
  std::string text;
  std::vector<Entry> entries;
  Metadata metadata;

  int64_t data_start() const { return static_cast<int64_t>(kLengthBytes + text.size()); }
  int64_t file_size() const { return data_start() + (entries.empty() ? 0 : entries.back().end); }
};

template <class File>
Header read_header(const File& file, const std::string& path, bool needs_metadata) {
  std::uint64_t length = 0;
  file.read(0, &length, kLengthBytes);
  if (length > kMaxHeaderBytes)
    fail<FileError>("'{}' is not a safetensors file: it doesn't begin with a header's length.",
                    path);
  file.require_size(static_cast<int64_t>(kLengthBytes + length));
  Header header{std::string(length, '\0')};
  file.read(kLengthBytes, header.text.data(), std::ssize(header.text));
  needs_metadata = needs_metadata || header.text.find("checksum\"") != std::string::npos;
  try {
    header.entries = parse_header(header.text, needs_metadata ? &header.metadata : nullptr);
  } catch (const std::exception& error) {
    fail<FileError>("'{}' has a safetensors header that can't be used: {}", path, error.what());
  }
  file.require_size(header.file_size());
  return header;
}

template <class File>
void verify_checksum(const File& file, const std::string& path, Header header) {
  const std::string expected = header.metadata[kChecksumKey];
  const std::size_t place = header.text.find(expected);
  const detail::Digest digest;
  if (expected.size() == kBlankChecksum.size() && place != std::string::npos)
    header.text.replace(place, expected.size(), kBlankChecksum);
  std::string block(kLengthBytes, '\0');
  file.read(0, block.data(), kLengthBytes);
  digest.add(block + header.text);
  for (int64_t at = header.data_start(); at < header.file_size(); at += std::ssize(block)) {
    block.resize(std::min<int64_t>(1 << 18, header.file_size() - at));
    file.read(at, block.data(), std::ssize(block));
    digest.add(block);
  }
  if (digest.text() != expected)
    fail<FileError>(
        "'{}' is damaged: its checksum doesn't match. Copy it again, or use an earlier one. If it "
        "was edited on purpose, remove {} and {} from its metadata.",
        path, kChecksumKey, kHasChecksumKey);
}

template <class File>
NamedTensors read_all(const File& file, const std::string& path, Metadata* metadata,
                      const std::shared_ptr<void>& mapping = {}) {
  const Header header = read_header(file, path, metadata != nullptr);
  if (has_checksum(header.metadata)) verify_checksum(file, path, header);
  if (metadata != nullptr && !header.metadata.empty()) *metadata = header.metadata;
  const int64_t data_start = header.data_start();

  NamedTensors tensors;
  for (const Entry& entry : header.entries) {
    const int64_t offset = data_start + entry.begin;
    if (mapping && is_floating(entry.dtype) && offset % size_of(entry.dtype) == 0) {
      tensors.emplace(entry.name, from_blob(static_cast<std::byte*>(mapping.get()) + offset,
                                            entry.shape, entry.dtype, mapping));
      continue;
    }
    // Any byte may be read as u8, but only 0 and 1 as bool.
    const Tensor values =
        empty(entry.shape, entry.dtype == DType::boolean ? DType::u8 : entry.dtype);
    file.read(offset, array_of(values).data, entry.end - entry.begin);
    tensors.emplace(entry.name, detail::conformed(values, entry.dtype));
  }
  return tensors;
}

}  // namespace

void save_safetensors(const std::string& path, const NamedTensors& tensors,
                      const Metadata& metadata) {
  const detail::AtomicFile file(path);
  write_all(tensors, metadata, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

NamedTensors load_safetensors(const std::string& path, Metadata* metadata) {
  return read_all(detail::InputFile(path), path, metadata);
}

NamedTensors map_safetensors(const std::string& path, Metadata* metadata) {
  const detail::InputFile file(path);
  file.require_size(kLengthBytes);
  return read_all(file, path, metadata, file.map(true));
}

std::string encode_safetensors(const NamedTensors& tensors, const Metadata& metadata) {
  std::string all;
  write_all(tensors, metadata, [&](std::string_view bytes) { all += bytes; });
  return all;
}

NamedTensors decode_safetensors(std::string_view bytes, Metadata* metadata) {
  return read_all(Bytes{bytes}, "the bytes given", metadata);
}

void detail::request_checksum(Metadata& metadata) { metadata[kHasChecksumKey] = "true"; }

detail::FileIndex detail::read_index(const std::string& path) {
  Header header = read_header(InputFile(path), path, true);
  FileIndex index{std::move(header.metadata)};
  for (const Entry& entry : header.entries) index.shapes[entry.name] = entry.shape;
  return index;
}

Metadata detail::metadata_in_bytes(std::string_view bytes) {
  return read_header(Bytes{bytes}, "the bytes given", true).metadata;
}

std::vector<std::string> detail::shard_names(const std::string& index_path) {
  const Json index = try_parse_json(read_file(index_path));
  if (!index.contains("weight_map") || index["weight_map"].empty())
    fail<FileError>("'{}' is damaged: it has no weight_map.", index_path);
  std::set<std::string> names;
  for (const Json& name : index["weight_map"]) {
    if (!name.is_string() || !is_plain_name(name.get<std::string>()))
      fail<FileError>("'{}' names the shard {}, which is not a file beside it.", index_path,
                      dump_json(name));
    names.insert(name.get<std::string>());
  }
  return {names.begin(), names.end()};
}

std::vector<std::string> detail::weight_paths(const std::string& folder) {
  if (folder.ends_with(".safetensors") && !is_present(folder + "/.")) return {folder};
  if (is_present(folder + "/" + kWholeWeights)) return {folder + "/" + kWholeWeights};
  if (is_present(folder + "/" + kShardIndex)) {
    std::vector<std::string> paths = shard_names(folder + "/" + kShardIndex);
    for (std::string& path : paths) path.insert(0, folder + "/");
    return paths;
  }
  const bool has_pickle = is_present(folder + "/pytorch_model.bin") ||
                          is_present(folder + "/pytorch_model.bin.index.json");
  fail<FileError>("'{}' has no {}. {}", folder, kWholeWeights,
                  has_pickle ? kPickleAdvice : "Name a model's folder, or a finished run's.");
}

}  // namespace stretto
