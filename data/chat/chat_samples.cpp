// Conversations as ids and labels.
#include <algorithm>

#include "base/format.h"

#include "stretto/data/chat.h"
#include "stretto/kernels/parallel.h"
#include "stretto/tensor/factories.h"
#include "stretto/tensor/kernel_call.h"

namespace stretto::data {
namespace {

constexpr int64_t kNoLoss = -100;
constexpr int64_t kWorkPerConversation = 100'000;
constexpr std::size_t kSourcesToName = 5;

struct ChatSample {
  std::vector<int32_t> ids;
  std::vector<bool> is_trained;
};

struct EncodedChat {
  std::vector<ChatSample> samples;
  bool lacks_answer = false;
  bool has_empty_answer = false;
  bool has_empty_question = false;
  bool is_cut = false;
};

bool is_blank_message(const Message& message) {
  return message.content.find_first_not_of(" \t\r\n") == std::string::npos &&
         message.extra.find("tool_calls") == nullptr;
}

// The places of the answers to train on. One that opens the conversation answers nothing.
std::vector<std::size_t> trained_answers(const Conversation& conversation, bool only_last,
                                         EncodedChat& encoded) {
  std::vector<std::size_t> places;
  for (std::size_t i = 1; i < conversation.messages.size(); ++i) {
    const Message& message = conversation.messages[i];
    if (message.role != "assistant" || !message.is_trained) continue;
    if (only_last) places.clear();
    if (is_blank_message(message)) encoded.has_empty_answer = true;
    else places.push_back(i);
  }
  encoded.lacks_answer = places.empty();
  encoded.has_empty_question = std::ranges::any_of(
      conversation.messages,
      [](const Message& message) { return message.role == "user" && is_blank_message(message); });
  return places;
}

EncodedChat encode_chat(const Conversation& conversation, const ChatTemplate& chat,
                        const ChatSampleOptions& options) {
  using enum ChatSampleOptions::TrainOn;
  EncodedChat encoded;
  std::vector<ChatSample>& samples = encoded.samples;
  Conversation so_far = conversation;
  for (const std::size_t place :
       trained_answers(conversation, options.train_on != answers, encoded)) {
    so_far.messages.assign(conversation.messages.begin(),
                           conversation.messages.begin() + place + 1);
    auto [ids, begin] = chat.encode_answer(so_far);
    begin = options.train_on == all ? 1 : std::max<int64_t>(begin, 1);  // none predicts the first
    encoded.is_cut = options.max_length > 0 && std::ssize(ids) > options.max_length;
    if (encoded.is_cut) ids.resize(options.max_length);
    if (begin >= std::ssize(ids)) break;
    const bool goes_on =
        !samples.empty() && std::ssize(samples.back().ids) <= begin &&
        std::equal(samples.back().ids.begin(), samples.back().ids.end(), ids.begin());
    ChatSample& sample = goes_on ? samples.back() : samples.emplace_back();
    sample.ids.assign(ids.begin(), ids.end());
    sample.is_trained.resize(begin, false);
    sample.is_trained.resize(ids.size(), true);
    if (encoded.is_cut) break;
  }
  return encoded;
}

std::string source_of(const std::vector<Conversation>& conversations, std::size_t i) {
  return conversations[i].source.empty() ? formatted("conversation {}", i + 1)
                                         : conversations[i].source;
}

// A line for each kind of loss, which names the first few conversations that have it.
std::vector<std::string> chat_report(const std::vector<Conversation>& conversations,
                                     const std::vector<EncodedChat>& encoded, int64_t max_length) {
  const std::vector<std::string> kinds = {
      "have no answer, and are left out",
      formatted("have no answer within max_length, which is {}, and are left out", max_length),
      formatted("lose the end of their answers to max_length, which is {}", max_length),
      "have an empty answer, which is not trained on",
      "have an empty question, and are trained on as they are"};
  std::vector<std::vector<std::string>> sources(kinds.size() + 1);
  for (std::size_t i = 0; i < encoded.size(); ++i) {
    const EncodedChat& one = encoded[i];
    const bool is_of_kind[] = {one.lacks_answer,     one.samples.empty(),    one.is_cut,
                               one.has_empty_answer, one.has_empty_question, true};
    sources[std::ranges::find(is_of_kind, true) - is_of_kind].push_back(
        source_of(conversations, i));
  }
  std::vector<std::string> lines;
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    const std::size_t count = sources[kind].size();
    if (count == 0) continue;
    sources[kind].resize(std::min(count, kSourcesToName));
    lines.push_back(formatted("{} of {} conversations {}: {}{}.", count, encoded.size(),
                              kinds[kind], join(sources[kind], "; "),
                              count > kSourcesToName ? "; and more" : ""));
  }
  return lines;
}

Batch chat_batch(const std::vector<ChatSample>& samples, const std::vector<int64_t>& indices) {
  std::vector<int64_t> lengths;
  for (const int64_t index : indices) lengths.push_back(std::ssize(samples[index].ids));
  const int64_t longest = lengths.empty() ? 0 : std::ranges::max(lengths);
  const Tensor ids = zeros({std::ssize(indices), longest}, DType::i64);
  const Tensor labels = full(ids.shape(), kNoLoss, DType::i64);
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    const ChatSample& sample = samples[indices[row]];
    std::ranges::copy(sample.ids, ids.data<int64_t>() + row * longest);
    int64_t* targets = labels.data<int64_t>() + row * longest;
    for (int64_t i = 0; i < lengths[row]; ++i) {
      if (sample.is_trained[i]) targets[i] = sample.ids[i];
    }
  }
  return {{"inputs", ids}, {"labels", labels}, {"lengths", tensor(lengths)}};
}

}  // namespace

Dataset chat_samples(const std::vector<Conversation>& conversations, const ChatTemplate& chat,
                     const ChatSampleOptions& options) {
  std::vector<EncodedChat> encoded(conversations.size());
  kernels::parallel_for(KernelCall("chat_samples", {}), std::ssize(conversations),
                        kWorkPerConversation, [&](kernels::Range range) {
                          for (int64_t i = range.begin; i < range.end; ++i) {
                            try {
                              encoded[i] = encode_chat(conversations[i], chat, options);
                            } catch (const ValueError& error) {
                              fail<ValueError>("{}: {}", source_of(conversations, i), error.what());
                            }
                          }
                        });
  const std::vector<std::string> report = chat_report(conversations, encoded, options.max_length);
  std::vector<ChatSample> samples;
  for (EncodedChat& one : encoded) std::ranges::move(one.samples, std::back_inserter(samples));
  if (samples.empty()) fail<ValueError>("no answer is left for the loss. {}", join(report, " "));
  for (const std::string& line : report) notify(line);
  const int64_t count = std::ssize(samples);
  return {count, [samples = std::move(samples)](const std::vector<int64_t>& indices) {
            return chat_batch(samples, indices);
          }};
}

}  // namespace stretto::data
