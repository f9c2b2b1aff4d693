#include "trainer/parallel/ranks.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "base/format.h"
#include "tensor/raw.h"

namespace stretto::detail {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kSpinSeconds = 2e-4;
constexpr double kRollCallSeconds = 2;

struct Stopwatch {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  double seconds() const { return Seconds(std::chrono::steady_clock::now() - start).count(); }
};

// A long wait leaves the processor to others, and is noticed at most a fiftieth late.
void rest(double waited) {
  if (waited < kSpinSeconds) std::this_thread::yield();
  else std::this_thread::sleep_for(Seconds(std::min(waited / 50, 2e-3)));
}

}  // namespace

Ranks::Ranks(std::unique_ptr<kernels::Communicator> communicator, double timeout,
             std::shared_ptr<Ranks> parent)
    : parent_(std::move(parent)),
      host_(std::move(communicator)),
      buckets_(host_->split(0)),
      timeout_(timeout) {}

parallel::World Ranks::first(int count) {
  wait(start_sum(zeros({})));  // splitting has no deadline, so first all must be here
  return parallel::World(std::make_shared<Ranks>(host_->split(host_->rank < count ? 0 : 1),
                                                 timeout_, shared_from_this()));
}

void Ranks::connect(Device device) {
  const Tensor without_gpu = full({}, is_gpu(device) ? 0 : 1);
  wait(start_sum(without_gpu));
  if (without_gpu.item() > 0 || std::exchange(connected_, device) == device) return;
  gpus_ = kernels::join_nccl(
      device.index, host_->rank, host_->size,
      [this](std::string& bytes) { bytes = all_gather(bytes)[0]; },
      [this](const Pending& pending) { wait(pending); });
}

template <class Start>
Pending Ranks::on_its_device(const Tensor& values, kernels::Communicator& host, Start start) {
  if (values.numel() == 0) return [] { return true; };
  const bool is_direct = gpus_ && values.device() == connected_;
  const Tensor carried = is_direct ? values : moved_to(values, Device::cpu());
  note_write(values);
  return [=, pending = start(is_direct ? *gpus_ : host, array_of(carried), values.numel()),
          has_ended = false]() mutable {
    if (has_ended || !pending()) return has_ended;
    if (!carried.is_same(values)) copy_into(values, carried);
    return has_ended = true;
  };
}

Pending Ranks::start_sum(const Tensor& values) {
  return on_its_device(values, *host_, std::mem_fn(&kernels::Collectives::start_sum));
}

Pending Ranks::start_bucket_sum(const Tensor& values) {
  return on_its_device(values, *buckets_, std::mem_fn(&kernels::Collectives::start_sum));
}

Pending Ranks::start_broadcast(const Tensor& values, int root) {
  return on_its_device(values, *host_,
                       [root](kernels::Collectives& link, kernels::Target memory, int64_t count) {
                         return link.start_broadcast(memory, count, root);
                       });
}

std::vector<std::string> Ranks::all_gather(const std::string& own) {
  std::vector<int64_t> ends(host_->size);
  std::fill(ends.begin() + host_->rank, ends.end(), std::ssize(own));
  wait(host_->start_sum({ends.data(), DType::i64}, host_->size));
  std::string all(ends.back(), '\0');
  own.copy(all.data() + ends[host_->rank] - own.size(), own.size());
  wait(host_->start_gather(all.data(), ends));
  std::vector<std::string> parts;
  int64_t start = 0;
  for (const int64_t end : ends) {
    parts.push_back(all.substr(start, end - start));
    start = end;
  }
  return parts;
}

Pending Ranks::send(int to, Channel channel, std::shared_ptr<const std::string> bytes) {
  return sends_.emplace_back(host_->start_send(to, static_cast<int>(channel), std::move(bytes)));
}

void Ranks::move_sends_on() {
  sends_.remove_if([](const Pending& has_ended) { return has_ended(); });
}

std::optional<Message> Ranks::try_receive(Channel channel) {
  move_sends_on();
  return host_->try_receive(static_cast<int>(channel));
}

Message Ranks::receive(Channel channel) {
  std::optional<Message> message;
  wait([&] { return (message = try_receive(channel)).has_value(); });
  return *std::move(message);
}

// An empty message is each rank's last.
void Ranks::drain(Channel channel, const std::function<void(const Message&)>& take) {
  for (int to = 0; to < host_->size; ++to) {
    if (to != host_->rank) send(to, channel, "");
  }
  for (int open = host_->size - 1; open > 0;) {
    const Message message = receive(channel);
    if (message.bytes.empty()) --open;
    else if (take) take(message);
  }
  wait(start_sum(zeros({})));  // so that nobody's next message is taken for one of these
}

void Ranks::wait(const Pending& pending) {
  Ranks& whole = parent_ ? *parent_ : *this;
  const Stopwatch watch;
  while (!pending()) {
    const double seconds = watch.seconds();
    if (seconds > kRollCallSeconds / 100) whole.answer_roll_call();
    if (seconds > timeout_) whole.name_the_absent();
    rest(seconds);
  }
  whole.waited_ += watch.seconds();
}

void Ranks::wait_for_all(std::vector<Pending> pending) {
  wait([&] {
    std::erase_if(pending, [](const Pending& has_ended) { return has_ended(); });
    return pending.empty();
  });
}

void Ranks::wait_for_sends() {
  wait([&] {
    move_sends_on();
    return sends_.empty();
  });
}

void Ranks::answer_roll_call() {
  while (const std::optional<Message> call = try_receive(Channel::roll_call))
    send(call->from, Channel::present, "");
}

// Ranks that are waiting too answer. The one that they all wait for doesn't.
void Ranks::name_the_absent() {
  std::set<int> absent;
  for (int rank = 0; rank < host_->size; ++rank) {
    if (rank != host_->rank && absent.insert(rank).second) send(rank, Channel::roll_call, "");
  }
  for (const Stopwatch watch; watch.seconds() < kRollCallSeconds; rest(1)) {
    answer_roll_call();
    while (const std::optional<Message> answer = try_receive(Channel::present))
      absent.erase(answer->from);
  }
  std::vector<std::string> names;
  for (const int rank : absent) names.push_back(formatted("rank {}", rank));
  if (names.empty())
    fail<Error>(
        "after {} s every rank is still waiting for another. All must make the same calls, in the "
        "same order.",
        timeout_);
  fail<Error>("{} has not answered for {} s. If it is only slow, raise the timeout.",
              join(names, " and "), timeout_);
}

}  // namespace stretto::detail
