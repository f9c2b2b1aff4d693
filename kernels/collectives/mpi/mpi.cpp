// Communication between processes on host memory, over MPI.
//
// Sums are MPI_Iallreduce, broadcasts MPI_Ibcast and gathers MPI_Iallgatherv; the MPI library
// chooses the algorithms. They are all non-blocking: each returns a Pending that the caller polls.
// So a gradient's all-reduce can overlap the backward pass, and a rank that has died causes a
// timeout and not a hang. MPI has no 16-bit floats, so those are summed by our own reduction
// operators.
//
// Read Mpi::start_sum first, then try_receive for point-to-point messages.
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/format.h"
#include "kernels/collectives/collectives.h"

namespace stretto::kernels {
namespace {

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  fail<Error>("MPI failed: {}.", reason.data());
}

// MPI counts in int, so longer transfers go in pieces.
constexpr int64_t kPieceBytes = 1 << 30;

bool has_ended(MPI_Request& request) {
  int ended = 0;
  check(MPI_Test(&request, &ended, MPI_STATUS_IGNORE));
  return ended != 0;
}

// Starts a non-blocking operation. `kept` stays alive for as long as the result does.
template <class Start>
Pending started(Start start, std::shared_ptr<const void> kept = nullptr) {
  const auto request = std::make_shared<MPI_Request>();
  check(start(request.get()));
  return [request, kept = std::move(kept)] { return has_ended(*request); };
}

Pending all_of(std::vector<Pending> parts) {
  return [parts = std::move(parts)] {
    return std::ranges::count_if(parts, [](const Pending& part) { return part(); }) ==
           std::ssize(parts);
  };
}

// Calls `start(first byte, bytes, request)` for each piece.
template <class Start>
Pending started_in_pieces(void* data, int64_t bytes, Start start) {
  std::vector<Pending> pieces;
  for (int64_t at = 0; at < bytes; at += kPieceBytes) {
    pieces.push_back(started([&](MPI_Request* request) {
      return start(static_cast<char*>(data) + at,
                   static_cast<int>(std::min(kPieceBytes, bytes - at)), request);
    }));
  }
  return all_of(std::move(pieces));
}

// A message must stay one, so a long one is a single element of a type that is made of pieces.
class MessageType {
 public:
  explicit MessageType(int64_t bytes) : count(static_cast<int>(bytes % kPieceBytes)) {
    if (bytes < kPieceBytes) return;
    std::vector<int> lengths(bytes / kPieceBytes, kPieceBytes);
    lengths.push_back(std::exchange(count, 1));
    std::vector<MPI_Aint> starts(lengths.size());
    for (int64_t i = 0; i < std::ssize(starts); ++i) starts[i] = i * kPieceBytes;
    check(MPI_Type_create_hindexed(static_cast<int>(lengths.size()), lengths.data(), starts.data(),
                                   MPI_BYTE, &type));
    check(MPI_Type_commit(&type));
  }
  MessageType(const MessageType&) = delete;
  MessageType& operator=(const MessageType&) = delete;
  // Transfers that are under way keep it.
  ~MessageType() {
    if (type != MPI_BYTE) MPI_Type_free(&type);
  }

  int count;
  MPI_Datatype type = MPI_BYTE;
};

template <class Half>
void add_halves(void* terms, void* sums, int* count, MPI_Datatype* /*type*/) {
  auto* to = static_cast<Half*>(sums);
  std::transform(to, to + *count, static_cast<const Half*>(terms), to, [](Half a, Half b) {
    return Half(static_cast<float>(a) + static_cast<float>(b));
  });
}

// Initialises and finalises MPI, unless the host program has initialised it.
class Session {
 public:
  Session() {
    int has_finished = 0;
    MPI_Finalized(&has_finished);
    if (has_finished != 0)
      fail<Error>(
          "MPI has ended, and can't start again. Keep the first World for as long as it is "
          "needed.");
    MPI_Initialized(&was_running_);
    int level = 0;
    if (was_running_ == 0) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level));
    check(MPI_Op_create(add_halves<BFloat16>, 1, &add_bf16));
    check(MPI_Op_create(add_halves<Float16>, 1, &add_f16));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // MPI_Finalize waits for the other ranks, which after an error may never call it. Exiting without
  // it makes the launcher stop them.
  ~Session() {
    if (was_running_ == 0 && std::uncaught_exceptions() == 0) MPI_Finalize();
  }

  MPI_Op add_bf16{};
  MPI_Op add_f16{};

 private:
  int was_running_ = 0;
};

class Mpi final : public Communicator {
 public:
  Mpi(std::shared_ptr<Session> session, MPI_Comm parent, int group) : session_(std::move(session)) {
    check(MPI_Comm_split(parent, group, 0, &comm_));
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &rank);
    MPI_Comm_size(comm_, &size);
    MPI_Comm local{};
    check(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &local));
    MPI_Comm_rank(local, &local_rank);
    MPI_Comm_size(local, &local_size);
    MPI_Comm_free(&local);
  }

  Pending start_sum(Target values, int64_t count) override {
    const auto [type, sum] = [&]() -> std::pair<MPI_Datatype, MPI_Op> {
      switch (values.dtype) {
        case DType::f32: return {MPI_FLOAT, MPI_SUM};
        case DType::f64: return {MPI_DOUBLE, MPI_SUM};
        case DType::bf16: return {MPI_UINT16_T, session_->add_bf16};
        case DType::f16: return {MPI_UINT16_T, session_->add_f16};
        case DType::i32: return {MPI_INT32_T, MPI_SUM};
        case DType::i64: return {MPI_INT64_T, MPI_SUM};
        default: fail<DTypeError>("all_reduce can't sum {}. Convert it to i32.", values.dtype);
      }
    }();
    const auto width = static_cast<int>(size_of(values.dtype));
    return started_in_pieces(
        values.data, count * width,
        [&, type = type, sum = sum](char* first, int bytes, MPI_Request* request) {
          return MPI_Iallreduce(MPI_IN_PLACE, first, bytes / width, type, sum, comm_, request);
        });
  }

  Pending start_broadcast(Target values, int64_t count, int root) override {
    return started_in_pieces(values.data, count * size_of(values.dtype),
                             [&](char* first, int bytes, MPI_Request* request) {
                               return MPI_Ibcast(first, bytes, MPI_BYTE, root, comm_, request);
                             });
  }

  Pending start_gather(char* all, std::span<const int64_t> ends) override {
    const auto start_of = [&](int r) { return r == 0 ? 0 : ends[r - 1]; };
    if (ends.back() > kPieceBytes) {
      std::vector<Pending> parts(size);
      for (int r = 0; r < size; ++r)
        parts[r] = start_broadcast({all + start_of(r), DType::u8}, ends[r] - start_of(r), r);
      return all_of(std::move(parts));
    }
    const auto places =
        std::make_shared<std::vector<int>>(2 * size);  // the starts, then the lengths
    for (int r = 0; r < size; ++r) {
      (*places)[r] = static_cast<int>(start_of(r));
      (*places)[size + r] = static_cast<int>(ends[r] - start_of(r));
    }
    return started(
        [&](MPI_Request* request) {
          return MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, places->data() + size,
                                 places->data(), MPI_BYTE, comm_, request);
        },
        places);
  }

  Pending start_send(int to, int channel, std::shared_ptr<const std::string> bytes) override {
    const MessageType whole(std::ssize(*bytes));
    return started(
        [&](MPI_Request* request) {
          return MPI_Isend(bytes->data(), whole.count, whole.type, to, channel, comm_, request);
        },
        bytes);
  }

  // A long message makes progress only while its sender polls too, so this never waits for one.
  // Each sender's messages are still delivered in order.
  std::optional<Message> try_receive(int channel) override {
    std::list<Arriving>& arriving = arriving_[channel];
    while (accept(channel, arriving)) continue;
    std::set<int> held_up;
    for (auto next = arriving.begin(); next != arriving.end(); ++next) {
      if (!held_up.insert(next->message.from).second || !has_ended(next->request)) continue;
      Message message = std::move(next->message);
      arriving.erase(next);
      return message;
    }
    return std::nullopt;
  }

  std::unique_ptr<Communicator> split(int group) override {
    return std::make_unique<Mpi>(session_, comm_, group);
  }

 private:
  struct Arriving {
    Message message;
    MPI_Request request;
  };

  bool accept(int channel, std::list<Arriving>& arriving) {
    int found = 0;
    MPI_Message handle{};
    MPI_Status status{};
    check(MPI_Improbe(MPI_ANY_SOURCE, channel, comm_, &found, &handle, &status));
    if (found == 0) return false;
    MPI_Count bytes = 0;
    MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
    const MessageType whole(bytes);
    Arriving& next = arriving.emplace_back(Arriving{{status.MPI_SOURCE, std::string(bytes, '\0')}});
    check(MPI_Imrecv(next.message.bytes.data(), whole.count, whole.type, &handle, &next.request));
    return true;
  }

  std::map<int, std::list<Arriving>> arriving_;
  std::shared_ptr<Session> session_;
  MPI_Comm comm_{};
};

}  // namespace

std::unique_ptr<Communicator> join_mpi() {
  auto session = std::make_shared<Session>();
  return std::make_unique<Mpi>(std::move(session), MPI_COMM_WORLD, 0);
}

}  // namespace stretto::kernels
