#include "plugin/connection.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdlib>
#include <thread>

namespace tpuready::plugin {
namespace {

constexpr std::size_t kMostBytesHeldBack = 1 << 20;

std::mutex current_mutex;
Connection* current_connection = nullptr;

std::string gone() { return fmt::format("{} has ended", wire::kOwnErrorMark); }

template <typename Write>
bool write_all(std::string_view bytes, Write write) {
  while (!bytes.empty()) {
    const ssize_t size = write(bytes.data(), bytes.size());
    if (size < 0 && errno != EINTR) return false;
    if (size > 0) bytes.remove_prefix(size);
  }
  return true;
}

}  // namespace

CompletionPtr Completion::done() {
  auto completion = std::make_shared<Completion>();
  completion->finished_ = true;
  return completion;
}

void Completion::finish(const Outcome& outcome) {
  std::unique_lock lock(mutex_);
  finished_ = true;
  outcome_ = outcome;
  const auto callbacks = std::exchange(callbacks_, {});
  lock.unlock();
  changed_.notify_all();
  for (const auto& callback : callbacks) callback(outcome);
}

bool Completion::is_finished() {
  const std::lock_guard lock(mutex_);
  return finished_;
}

Completion::Outcome Completion::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return finished_; });
  return outcome_;
}

void Completion::then(std::function<void(const Outcome&)> callback) {
  std::unique_lock lock(mutex_);
  if (!finished_) return callbacks_.push_back(std::move(callback));
  lock.unlock();
  callback(outcome_);
}

Connection& Connection::current() {
  // A forked child, such as a loader's worker, must neither speak for its parent nor hide its
  // death by keeping the socket open.
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { current_mutex.lock(); }, [] { current_mutex.unlock(); },
                     [] {
                       if (Connection* inherited = std::exchange(current_connection, nullptr)) {
                         inherited->inherited_ = true;
                         inherited->socket_ = Descriptor();
                       }
                       current_mutex.unlock();
                     });
  const std::lock_guard lock(current_mutex);
  if (current_connection == nullptr) {
    const char* path = std::getenv(wire::kSocketVariable);
    if (path == nullptr) fail(Fault::kMisuse, "this library works only under `tpuready check`");
    current_connection = new Connection(path);
  }
  return *current_connection;
}

Connection::Connection(std::string path)
    : path_(std::move(path)), socket_(wire::connect_to(path_)) {
  std::thread(&Connection::read_replies, this).detach();
}

void Connection::post(wire::Request request) {
  if (inherited_) return;
  const std::lock_guard lock(write_mutex_);
  wire::append_frame(outbox_, std::move(request));
  if (outbox_.size() > kMostBytesHeldBack) flush();
}

void Connection::post_now(wire::Request request) {
  if (inherited_) return;
  const std::lock_guard lock(write_mutex_);
  wire::append_frame(outbox_, std::move(request));
  flush();
}

void Connection::flush() {
  // If tpuready is gone, the reading thread learns it too and fails whatever waits.
  write_all(outbox_, [&](const char* data, std::size_t size) {
    return ::send(socket_.get(), data, size, MSG_NOSIGNAL);
  });
  outbox_.clear();
}

wire::Ticket Connection::expect(const CompletionPtr& completion, OnBody on_body) {
  if (inherited_) {
    completion->finish(
        "the TPU was opened before this process was forked, and belongs to its parent");
    return 0;
  }
  const std::lock_guard lock(awaited_mutex_);
  if (closed_) {
    completion->finish(gone());
    return 0;
  }
  awaited_.emplace(next_ticket_, Awaited{completion, std::move(on_body)});
  return next_ticket_++;
}

void Connection::read_replies() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  const auto deliver = [&](std::string_view frame) {
    const auto reply = wire::decode<wire::Reply>(frame);
    std::unique_lock lock(awaited_mutex_);
    const auto node = awaited_.extract(reply.ticket);
    lock.unlock();
    if (node.empty()) return;
    const auto& [completion, on_body] = node.mapped();
    try {
      if (reply.failed) throw std::runtime_error(std::string(reply.body));
      if (on_body) on_body(reply.body);
    } catch (const std::exception& error) {
      return completion->finish(error.what());
    }
    completion->finish(std::nullopt);
  };
  std::string reason = gone();
  try {
    for (wire::Inbox inbox; inbox.receive(socket_.get(), deliver);) continue;
  } catch (const std::exception& error) {
    reason += fmt::format(" ({})", error.what());
  }
  std::unique_lock lock(awaited_mutex_);
  closed_ = true;
  const auto orphans = std::exchange(awaited_, {});
  lock.unlock();
  for (const auto& [ticket, awaited] : orphans) awaited.completion->finish(reason);
}

std::string Connection::spill(std::string_view bytes, Hash content, wire::BufferId buffer) const {
  const std::string folder = path_.substr(0, path_.rfind('/') + 1);
  std::string own = fmt::format("upload-{}-{}", getpid(), buffer);
  const std::string common_path = folder + wire::spill_name(content), own_path = folder + own;

  // Ranks upload the same weights at the same moment: one writes while the rest wait.
  const Descriptor directory(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) fail_with_errno("open the scratch folder");
  ::flock(directory.get(), LOCK_EX);
  // A child forked meanwhile shares the lock, so closing alone would not release it.
  const std::unique_ptr<const Descriptor, void (*)(const Descriptor*)> unlock(
      &directory, [](const Descriptor* held) { ::flock(held->get(), LOCK_UN); });
  if (::link(common_path.c_str(), own_path.c_str()) == 0) return own;

  const Descriptor file(::open(own_path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const auto write = [&](const char* data, std::size_t size) {
    return ::write(file.get(), data, size);
  };
  if (!file || !write_all(bytes, write)) fail_with_errno("write an upload to the scratch folder");
  std::ignore = ::link(own_path.c_str(), common_path.c_str());
  return own;
}

}  // namespace tpuready::plugin
