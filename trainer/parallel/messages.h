// What asynchronous ranks send one another: a plain struct, and then any tensors.
#pragma once

#include <cstring>

#include "stretto/tensor/safetensors.h"
#include "trainer/parallel/ranks.h"

namespace stretto::detail {

template <class Head>
struct Letter {
  static_assert(std::is_trivially_copyable_v<Head>);
  Head head;
  NamedTensors tensors;

  static Letter from(const Message& message) {
    Letter letter;
    std::memcpy(&letter.head, message.bytes.data(), sizeof(Head));
    if (message.bytes.size() > sizeof(Head))
      letter.tensors = decode_safetensors(std::string_view(message.bytes).substr(sizeof(Head)));
    return letter;
  }
  std::string bytes() const {
    return std::string(reinterpret_cast<const char*>(&head), sizeof head) +
           (tensors.empty() ? "" : encode_safetensors(tensors));
  }
};

}  // namespace stretto::detail
