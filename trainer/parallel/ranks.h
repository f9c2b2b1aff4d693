// What is behind a World: tensors and messages between processes, with a deadline on every wait.
#pragma once

#include <list>

#include "kernels/collectives/collectives.h"
#include "stretto/trainer/parallel.h"

namespace stretto::detail {

using kernels::Message;
using kernels::Pending;

enum class Channel : std::uint8_t {
  roll_call,
  present,
  jobs,
  reports,
  gossip,
  weights,
  scores,
  shards
};

class Ranks : public std::enable_shared_from_this<Ranks> {
 public:
  Ranks(std::unique_ptr<kernels::Communicator> communicator, double timeout,
        std::shared_ptr<Ranks> parent = nullptr);

  const kernels::Communicator& place() const { return *host_; }
  double timeout() const { return timeout_; }
  // The seconds that this process has spent in `wait`.
  double waited() const { return parent_ ? parent_->waited() : waited_; }
  // The first so many ranks get a world of their own, and so do the rest.
  parallel::World first(int count);
  // Unless every rank has a GPU and NCCL, a GPU's tensors pass through the host.
  void connect(Device device);

  // The tensors must be dense, with the same strides on every rank.
  Pending start_sum(const Tensor& values);
  Pending start_broadcast(const Tensor& values, int root);
  // As `start_sum`, but in an order of its own: ranks reach these at different points of a pass.
  Pending start_bucket_sum(const Tensor& values);
  std::vector<std::string> all_gather(const std::string& own);

  // Returns at once. Later polls and waits move the message on.
  Pending send(int to, Channel channel, std::shared_ptr<const std::string> bytes);
  Pending send(int to, Channel channel, std::string bytes) {
    return send(to, channel, std::make_shared<const std::string>(std::move(bytes)));
  }
  std::optional<Message> try_receive(Channel channel);
  Message receive(Channel channel);
  // Every rank calls this once it will send no more. `take` gets what is still on its way.
  void drain(Channel channel, const std::function<void(const Message&)>& take = {});

  void wait(const Pending& pending);
  void wait_for_all(std::vector<Pending> pending);
  void wait_for_sends();

 private:
  template <class Start>
  Pending on_its_device(const Tensor& values, kernels::Communicator& host, Start start);
  void move_sends_on();
  void answer_roll_call();
  [[noreturn]] void name_the_absent();

  std::shared_ptr<Ranks> parent_;  // the whole world, whose ranks errors name
  std::list<Pending> sends_;
  std::unique_ptr<kernels::Communicator> host_;
  std::unique_ptr<kernels::Communicator> buckets_;
  std::unique_ptr<kernels::Collectives> gpus_;
  Device connected_;
  double timeout_;
  double waited_ = 0;
};

// Adds up each entry over the ranks.
std::vector<double> summed(const parallel::World& world, std::vector<double> values);

}  // namespace stretto::detail
