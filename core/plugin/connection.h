#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "wire/codec.h"
#include "wire/socket.h"

namespace tpuready::plugin {

// Something that the device will finish, or fail to.
class Completion {
 public:
  using Outcome = std::optional<std::string>;  // The reason, if it failed.

  static std::shared_ptr<Completion> done();

  void finish(const Outcome& outcome);
  bool is_finished();
  Outcome wait();
  void then(std::function<void(const Outcome&)> callback);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool finished_ = false;
  Outcome outcome_;
  std::vector<std::function<void(const Outcome&)>> callbacks_;
};

using CompletionPtr = std::shared_ptr<Completion>;

// This process's line to tpuready. Requests arrive in the order in which they were posted.
// It is never destroyed, since frameworks free buffers until the very end.
class Connection {
 public:
  using OnBody = std::function<void(std::string_view)>;

  // Connects on first use, and again in a forked child.
  static Connection& current();

  // Sent along with the next request that has a reply.
  void post(wire::Request request);
  void post_now(wire::Request request);

  // `on_body` runs on the connection's thread, before the completion finishes.
  template <typename Message>
  CompletionPtr request(Message message, OnBody on_body = nullptr) {
    auto completion = std::make_shared<Completion>();
    message.ticket = expect(completion, std::move(on_body));
    post_now(std::move(message));
    return completion;
  }

  template <typename Answer, typename Message>
  Answer ask(Message message) {
    Answer answer{};
    const auto read = [&](std::string_view body) { answer = wire::decode<Answer>(body); };
    if (auto reason = request(std::move(message), read)->wait())
      throw Error(Fault::kMisuse, *reason);
    return answer;
  }

  wire::BufferId reserve_buffers(std::size_t count) { return next_buffer_.fetch_add(count); }

  // Writes the bytes beside the socket unless another rank has, and gives a name for them.
  std::string spill(std::string_view bytes, Hash content, wire::BufferId buffer) const;

 private:
  struct Awaited {
    CompletionPtr completion;
    OnBody on_body;
  };

  explicit Connection(std::string path);
  wire::Ticket expect(const CompletionPtr& completion, OnBody on_body);
  void flush();
  void read_replies();

  std::string path_;
  Descriptor socket_;
  std::atomic<bool> inherited_ = false;
  std::atomic<wire::BufferId> next_buffer_ = 1;

  std::mutex write_mutex_;
  std::string outbox_;

  std::mutex awaited_mutex_;
  std::unordered_map<wire::Ticket, Awaited> awaited_;
  wire::Ticket next_ticket_ = 1;
  bool closed_ = false;
};

}  // namespace tpuready::plugin
