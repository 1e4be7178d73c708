// Opening files. The mode of open() is declared as a fixed parameter: on the 64-bit Linux ABIs it
// arrives in the same register either way.
#include <sys/random.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "overlay/scratch.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

constexpr std::string_view kPlaceholder = "XXXXXX";
constexpr int kMostAttempts = 1000;

int flags_of_stream_mode(std::string_view mode) {
  mode = mode.substr(0, mode.find(','));
  int flags = mode.find('x') != std::string_view::npos ? O_EXCL : 0;
  if (mode.starts_with('w')) flags |= O_CREAT | O_TRUNC;
  if (mode.starts_with('a')) flags |= O_CREAT;
  if (mode.find('+') != std::string_view::npos) return flags | O_RDWR;
  return flags | ((flags & O_CREAT) != 0 ? O_WRONLY : O_RDONLY);
}

// Fills the template's placeholder until `create()` finds the name free.
template <typename Create>
long create_unique(char* name, int suffix_size, Create create) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  const long start = static_cast<long>(strlen(name) - kPlaceholder.size()) - suffix_size;
  if (suffix_size < 0 || start < 0 || !std::string_view(name + start).starts_with(kPlaceholder)) {
    return -EINVAL;
  }
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    std::array<unsigned char, kPlaceholder.size()> noise{};
    if (getrandom(noise.data(), noise.size(), 0) < 0) return -errno;
    for (size_t i = 0; i < noise.size(); ++i)
      name[start + i] = kLetters[noise[i] % kLetters.size()];
    if (const long result = create(); result != -EEXIST) return result;
  }
  return -EEXIST;
}

}  // namespace

int open_routed(int directory, const char* name, int flags, mode_t mode) {
  return Route(directory, name, flags).run([&](const char* path) {
    return kernel::call(SYS_openat, directory, path, flags, mode);
  });
}

INTERPOSE(int, openat, (int directory, const char* name, int flags, mode_t mode)) {
  return to_libc(open_routed(directory, name, flags, mode));
}
INTERPOSE_ALIAS(openat, openat64);
INTERPOSE_ALIAS(openat, __openat_2);
INTERPOSE_ALIAS(openat, __openat64_2);

INTERPOSE(int, open, (const char* name, int flags, mode_t mode)) {
  return interposed_openat(AT_FDCWD, name, flags, mode);
}
INTERPOSE_ALIAS(open, open64);
INTERPOSE_ALIAS(open, __open);
INTERPOSE_ALIAS(open, __open64);
INTERPOSE_ALIAS(open, __open_2);
INTERPOSE_ALIAS(open, __open64_2);

INTERPOSE(int, creat, (const char* name, mode_t mode)) {
  return interposed_open(name, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
INTERPOSE_ALIAS(creat, creat64);

INTERPOSE(int, truncate, (const char* name, off_t size)) {
  if (size < 0) return to_libc(-EINVAL);
  const Route route(AT_FDCWD, name, size == 0 ? O_WRONLY | O_TRUNC : O_WRONLY);
  return to_libc(
      route.run([&](const char* path) { return kernel::call(SYS_truncate, path, size); }));
}
INTERPOSE_ALIAS(truncate, truncate64);

// A reservation that fails leaves the disk with room to spare, and no other trace.
INTERPOSE(int, posix_fallocate, (int descriptor, off_t offset, off_t size)) {
  const int error = NEXT(posix_fallocate)(descriptor, offset, size);
  scratch().note_result(-error);
  return error;
}
INTERPOSE_ALIAS(posix_fallocate, posix_fallocate64);

INTERPOSE(int, fallocate, (int descriptor, int mode, off_t offset, off_t size)) {
  return to_libc(
      scratch().note_result(kernel::call(SYS_fallocate, descriptor, mode, offset, size)));
}
INTERPOSE_ALIAS(fallocate, fallocate64);

INTERPOSE(FILE*, fopen, (const char* name, const char* mode)) {
  const Route route(AT_FDCWD, name, flags_of_stream_mode(mode));
  return route.error() ? fail_with(route.error()) : NEXT(fopen)(route.path(), mode);
}
INTERPOSE_ALIAS(fopen, fopen64);

INTERPOSE(FILE*, freopen, (const char* name, const char* mode, FILE* stream)) {
  // Without a name the stream's own file is opened again, perhaps now for writing.
  const Path own = kernel::descriptor_link(fileno(stream));
  const Route route(AT_FDCWD, name != nullptr ? name : own.c_str(), flags_of_stream_mode(mode));
  if (route.error()) return fail_with(route.error());
  const bool is_unchanged = name == nullptr && route.entry().kernel_link;
  return NEXT(freopen)(is_unchanged ? nullptr : route.path(), mode, stream);
}
INTERPOSE_ALIAS(freopen, freopen64);

INTERPOSE(int, mkostemps, (char* name, int suffix_size, int flags)) {
  return to_libc(create_unique(name, suffix_size, [&] {
    return open_routed(AT_FDCWD, name, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL,
                       S_IRUSR | S_IWUSR);
  }));
}
INTERPOSE_ALIAS(mkostemps, mkostemps64);

INTERPOSE(int, mkstemps, (char* name, int suffix_size)) {
  return interposed_mkostemps(name, suffix_size, 0);
}
INTERPOSE_ALIAS(mkstemps, mkstemps64);

INTERPOSE(int, mkostemp, (char* name, int flags)) { return interposed_mkostemps(name, 0, flags); }
INTERPOSE_ALIAS(mkostemp, mkostemp64);

INTERPOSE(int, mkstemp, (char* name)) { return interposed_mkostemps(name, 0, 0); }
INTERPOSE_ALIAS(mkstemp, mkstemp64);

INTERPOSE(char*, mkdtemp, (char* name)) {
  const long result = create_unique(name, 0, [&] {
    return from_libc(
        call_at(Intent::kCreate, Follow::kNever, SYS_mkdirat, AT_FDCWD, name, S_IRWXU));
  });
  return result < 0 ? fail_with(result) : name;
}

// glibc's ignores TMPDIR.
INTERPOSE(FILE*, tmpfile, ()) {
  std::array<char, PATH_MAX + 1> name{};
  Path(scratch().root()).join("tmp").join(kPlaceholder).view().copy(name.data(), PATH_MAX);
  const int descriptor = interposed_mkstemp(name.data());
  if (descriptor < 0) return nullptr;
  kernel::unlink(Path(name.data()));
  FILE* stream = fdopen(descriptor, "w+");
  if (stream == nullptr) kernel::call(SYS_close, descriptor);
  return stream;
}
INTERPOSE_ALIAS(tmpfile, tmpfile64);

}  // namespace tpuready::sandbox
