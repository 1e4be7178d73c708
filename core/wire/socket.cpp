#include "wire/socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "wire/codec.h"

namespace tpuready::wire {
namespace {

template <typename Use>
Descriptor open_socket(const std::string& path, int flags, std::string_view action, Use use) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) {
    fail(Fault::kMachine, "the path {} is too long for a socket", path);
  }
  path.copy(address.sun_path, path.size());
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (!socket || use(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    fail_with_errno(fmt::format("{} {}", action, path));
  }
  return socket;
}

}  // namespace

Descriptor listen_at(const std::string& path) {
  Descriptor socket = open_socket(path, SOCK_NONBLOCK, "make the socket", ::bind);
  if (::listen(socket.get(), SOMAXCONN) != 0) fail_with_errno("listen for the script");
  return socket;
}

Descriptor connect_to(const std::string& path) { return open_socket(path, 0, "reach", ::connect); }

bool Inbox::read_more(int socket) {
  std::array<char, 1 << 17> chunk;
  const ssize_t size = ::recv(socket, chunk.data(), chunk.size(), 0);
  if (size < 0) return errno == EINTR || errno == EAGAIN;
  pending_.append(chunk.data(), size);
  return size > 0;
}

std::optional<std::string_view> Inbox::next(std::string_view& rest) { return next_frame(rest); }

}  // namespace tpuready::wire
