#include "keeper/raw_calls.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "overlay/kernel.h"
#include "overlay/names.h"

namespace tpuready::sandbox {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#endif

// Keeps a signal from restarting a call that the keeper has begun. Linux 5.19.
constexpr unsigned kWaitKillable = 1U << 5;

enum class Job { kUnlink, kRemoveDirectory, kRename, kLink };

struct RawCall {
  uint32_t number;
  Job job;
  bool has_directories;  // each path comes after a directory descriptor
  bool has_flags;
};

constexpr std::array kRawCalls = {
    RawCall{SYS_unlinkat, Job::kUnlink, true, true},
    RawCall{SYS_renameat, Job::kRename, true, false},
    RawCall{SYS_renameat2, Job::kRename, true, true},
    RawCall{SYS_linkat, Job::kLink, true, true},
#ifdef SYS_unlink
    RawCall{SYS_unlink, Job::kUnlink, false, false},
    RawCall{SYS_rmdir, Job::kRemoveDirectory, false, false},
    RawCall{SYS_rename, Job::kRename, false, false},
    RawCall{SYS_link, Job::kLink, false, false},
#endif
};

std::vector<sock_filter> build_filter() {
  const auto load = [](uint32_t offset) {
    return sock_filter{BPF_LD | BPF_W | BPF_ABS, 0, 0, offset};
  };
  const auto skip_if = [](uint32_t value, size_t equal, size_t unequal) {
    return sock_filter{BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint8_t>(equal),
                       static_cast<uint8_t>(unequal), value};
  };
  const auto answer = [](uint32_t action) { return sock_filter{BPF_RET | BPF_K, 0, 0, action}; };

  // Other calls are allowed by number alone, which the kernel caches: they never run the filter.
  std::vector<sock_filter> filter = {load(offsetof(seccomp_data, arch)),
                                     skip_if(kArchitecture, 0, kRawCalls.size() + 1),
                                     load(offsetof(seccomp_data, nr))};
  for (size_t i = 0; i < kRawCalls.size(); ++i) {
    filter.push_back(skip_if(kRawCalls[i].number, kRawCalls.size() - i, 0));
  }
  filter.push_back(answer(SECCOMP_RET_ALLOW));
  filter.push_back(load(offsetof(seccomp_data, args) + sizeof(uint32_t)));
  filter.push_back(skip_if(kernel::kRoutedTag, 0, 1));
  filter.push_back(answer(SECCOMP_RET_ALLOW));
  filter.push_back(answer(SECCOMP_RET_USER_NOTIF));
  return filter;
}

// Reads a call's arguments in order, from the process that is waiting in it.
class Arguments {
 public:
  Arguments(const seccomp_notif& request, const RawCall& call)
      : request_(request),
        call_(call),
        process_("/proc/" + std::to_string(request.pid)),
        memory_(kernel::open((process_ + "/mem").c_str(), O_RDONLY)) {}

  // The next path, spelt so that it means in the keeper what it means in the caller.
  std::string next_path() {
    const int directory = call_.has_directories ? static_cast<int>(next()) : AT_FDCWD;
    std::array<char, PATH_MAX + 1> text{};
    if (kernel::call(SYS_pread64, memory_.get(), text.data(), PATH_MAX, next()) <= 0) {
      error_ = memory_.error() ? memory_.error() : -EFAULT;
    }
    std::string path = text.data();
    constexpr std::string_view kSelf = "/proc/self";
    if (is_within(path, kSelf)) return process_ + path.substr(kSelf.size());
    if (path.starts_with('/')) return path;
    const std::string base =
        process_ + (directory == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(directory));
    if (!path.empty()) return base + "/" + path;
    return call_.job == Job::kLink && names_descriptor() ? base : path;
  }

  int next_flags() {
    const int flags = call_.has_flags ? static_cast<int>(next()) : 0;
    return call_.job == Job::kLink && names_descriptor() ? AT_SYMLINK_FOLLOW : flags;
  }

  int error() const { return error_; }

 private:
  uint64_t next() { return request_.data.args[position_++]; }
  bool names_descriptor() const {
    return call_.has_flags && (request_.data.args[4] & AT_EMPTY_PATH) != 0;
  }

  const seccomp_notif& request_;
  const RawCall& call_;
  std::string process_;
  kernel::Descriptor memory_;
  size_t position_ = 0;
  int error_ = 0;
};

int carry_out(int listener, const seccomp_notif& request, const RawCall& call) {
  Arguments arguments(request, call);
  const std::string first = arguments.next_path();
  const bool has_second = call.job == Job::kRename || call.job == Job::kLink;
  const std::string second = has_second ? arguments.next_path() : "";
  const int flags = arguments.next_flags();
  if (arguments.error()) return arguments.error();
  // The caller may have died, and its id gone to another process, while it was being read.
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request.id) != 0) return -ESRCH;
  switch (call.job) {
    case Job::kUnlink: return unlink_name(AT_FDCWD, first.c_str(), flags);
    case Job::kRemoveDirectory: return unlink_name(AT_FDCWD, first.c_str(), AT_REMOVEDIR);
    case Job::kRename: return rename_name(AT_FDCWD, first.c_str(), AT_FDCWD, second.c_str(), flags);
    case Job::kLink: return link_name(AT_FDCWD, first.c_str(), AT_FDCWD, second.c_str(), flags);
  }
  return -ENOSYS;
}

}  // namespace

int divert_raw_calls() {
  std::vector<sock_filter> filter = build_filter();
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  // Without SPEC_ALLOW, older kernels slow a filtered process with speculation barriers.
  const auto install = [&](unsigned flags) {
    return kernel::call(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                        SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW | flags,
                        &program);
  };
  const int listener = install(kWaitKillable);
  return listener == -EINVAL ? install(0) : listener;
}

void serve_raw_call(int listener) {
  seccomp_notif request{};
  if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return;
  seccomp_notif_resp response{};
  response.id = request.id;
  response.error = -ENOSYS;
  for (const RawCall& call : kRawCalls) {
    if (call.number == static_cast<uint32_t>(request.data.nr)) {
      response.error = carry_out(listener, request, call);
    }
  }
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

}  // namespace tpuready::sandbox
