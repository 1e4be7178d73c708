// POSIX shared memory and named semaphores. They are files in /dev/shm, which glibc opens without
// going through its exported functions. Overlaid, they go when scratch goes.
#include <semaphore.h>
#include <sys/mman.h>

#include <algorithm>

#include "overlay/names.h"
#include "overlay/scratch.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

constexpr std::string_view kSemaphorePrefix = "sem.";

int file_of(std::string_view prefix, std::string_view name, Path& file) {
  name.remove_prefix(std::min(name.find_first_not_of('/'), name.size()));
  if (name.empty() || name.find('/') != std::string_view::npos) return -EINVAL;
  file.assign(kSharedMemory).join(prefix).append(name);
  return 0;
}

int remove_object(std::string_view prefix, const char* name) {
  Path file;
  if (file_of(prefix, name, file) != 0) return to_libc(-ENOENT);
  return to_libc(unlink_name(AT_FDCWD, file.c_str(), 0));
}

// The semaphore gets its name only once it has its value, so no process can open it half made.
int create_semaphore(const Path& file, mode_t mode, unsigned value) {
  sem_t initial{};
  if (sem_init(&initial, 1, value) != 0) return -errno;
  return Route(Intent::kCreate, AT_FDCWD, file.c_str(), Follow::kNever).run([&](const char* path) {
    const Path target(path);
    Path staged(target.parent());
    staged.join(kReservedPrefix).append(kSemaphorePrefix).append_number(kernel::call(SYS_gettid));
    const kernel::Descriptor out(kernel::open(staged.c_str(), O_WRONLY | O_CREAT | O_TRUNC, mode));
    if (out.error()) return out.error();
    const long written = kernel::call(SYS_write, out.get(), &initial, sizeof(initial));
    const int result = written < 0 ? static_cast<int>(written) : kernel::link(staged, target);
    kernel::unlink(staged);
    return result;
  });
}

}  // namespace

INTERPOSE(int, shm_open, (const char* name, int flags, mode_t mode)) {
  Path file;
  if (const int error = file_of("", name, file)) return to_libc(error);
  return to_libc(open_routed(AT_FDCWD, file.c_str(), flags | O_NOFOLLOW | O_CLOEXEC, mode));
}

INTERPOSE(int, shm_unlink, (const char* name)) { return remove_object("", name); }

INTERPOSE(sem_t*, sem_open, (const char* name, int flags, mode_t mode, unsigned value)) {
  Path file;
  if (const int error = file_of(kSemaphorePrefix, name, file)) return fail_with(error);
  if ((flags & O_CREAT) != 0) {
    const int error = create_semaphore(file, mode, value);
    if (error != 0 && (error != -EEXIST || (flags & O_EXCL) != 0)) return fail_with(error);
  }
  const kernel::Descriptor in(open_routed(AT_FDCWD, file.c_str(), O_RDWR | O_CLOEXEC, 0));
  if (in.error()) return fail_with(in.error());
  void* mapped = mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, in.get(), 0);
  return mapped == MAP_FAILED ? SEM_FAILED : static_cast<sem_t*>(mapped);
}

INTERPOSE(int, sem_close, (sem_t * semaphore)) { return munmap(semaphore, sizeof(sem_t)); }

INTERPOSE(int, sem_unlink, (const char* name)) { return remove_object(kSemaphorePrefix, name); }

}  // namespace tpuready::sandbox
