// Unix sockets that have a path. An address holds 107 bytes, which a path in scratch can exceed.
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>

#include "overlay/scratch.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

constexpr size_t kPathOffset = offsetof(sockaddr_un, sun_path);
constexpr size_t kPathCapacity = sizeof(sockaddr_un::sun_path);

// Empty for other families, and for abstract and unnamed sockets.
std::string_view path_of(const sockaddr* address, socklen_t size) {
  if (address == nullptr || size <= kPathOffset || address->sa_family != AF_UNIX) return {};
  const char* text = reinterpret_cast<const sockaddr_un*>(address)->sun_path;
  return {text, strnlen(text, std::min(size - kPathOffset, kPathCapacity))};
}

class Address {
 public:
  explicit Address(std::string_view path) {
    address_.sun_family = AF_UNIX;
    size_ = kPathOffset + path.copy(address_.sun_path, kPathCapacity - 1) + 1;
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{};
  socklen_t size_;
};

long bind_to(int socket, std::string_view path) {
  const Address address(path);
  return kernel::call(SYS_bind, socket, address.get(), address.size());
}

// Sockets are found by inode, so a hard link to a short name serves as well.
long bind_to_long_path(int socket, const char* path) {
  static std::atomic<long> sockets;
  Path alias = scratch().root();
  alias.join("sockets/").append_number(getpid()).append("-").append_number(++sockets);
  if (const long error = bind_to(socket, alias.view())) return error;
  return kernel::link(alias, Path(path));
}

// Calls `use(address, size)`, a libc function, with the address that reaches the script's peer.
template <typename Use>
long reach(const sockaddr* address, socklen_t size, Use use) {
  const std::string_view name = path_of(address, size);
  if (name.empty()) return use(address, size);
  const Path own(name);
  const Route route(Intent::kRead, AT_FDCWD, own.c_str(), Follow::kAlways);
  if (!route.entry().diverted) return use(address, size);
  if (route.error()) return to_libc(route.error());
  const kernel::Descriptor peer(kernel::open(route.path(), O_PATH));
  if (peer.error()) return to_libc(peer.error());
  const Address routed(kernel::descriptor_link(peer.get()).view());
  return use(routed.get(), routed.size());
}

// Makes a call that returns an address, and gives the script its own path in it.
int get_address(long number, int socket, sockaddr* address, socklen_t* size) {
  const socklen_t capacity = size != nullptr ? *size : 0;
  if (const long error = kernel::call(number, socket, address, size)) return to_libc(error);
  Path path(path_of(address, std::min(capacity, *size)));
  if (scratch().to_script_path(path)) {
    const Address own(path.view());
    memcpy(address, own.get(), std::min(capacity, own.size()));
    *size = own.size();
  }
  return 0;
}

}  // namespace

INTERPOSE(int, bind, (int socket, const sockaddr* address, socklen_t size)) {
  const Path name(path_of(address, size));
  if (name.view().empty()) return NEXT(bind)(socket, address, size);
  const Route route(Intent::kCreate, AT_FDCWD, name.c_str(), Follow::kNever);
  const long result = route.run([&](const char* path) {
    if (route.entry().passes && !route.entry().diverted) {
      return kernel::call(SYS_bind, socket, address, size);
    }
    return strlen(path) < kPathCapacity ? bind_to(socket, path) : bind_to_long_path(socket, path);
  });
  return to_libc(result == -EEXIST ? -EADDRINUSE : result);
}

INTERPOSE(int, connect, (int socket, const sockaddr* address, socklen_t size)) {
  return reach(address, size, [&](const sockaddr* peer, socklen_t peer_size) -> long {
    return NEXT(connect)(socket, peer, peer_size);
  });
}

INTERPOSE(ssize_t, sendto,
          (int socket, const void* data, size_t data_size, int flags, const sockaddr* address,
           socklen_t size)) {
  return reach(address, size, [&](const sockaddr* peer, socklen_t peer_size) {
    return NEXT(sendto)(socket, data, data_size, flags, peer, peer_size);
  });
}

INTERPOSE(int, getsockname, (int socket, sockaddr* address, socklen_t* size)) {
  return get_address(SYS_getsockname, socket, address, size);
}

INTERPOSE(int, getpeername, (int socket, sockaddr* address, socklen_t* size)) {
  return get_address(SYS_getpeername, socket, address, size);
}

}  // namespace tpuready::sandbox
