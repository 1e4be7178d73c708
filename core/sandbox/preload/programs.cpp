// Starting programs and loading libraries: those that the script has just written must be found,
// and every child must get the overlay. All of it runs after vfork, so it stays on the stack.
#include <alloca.h>
#include <spawn.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "overlay/scratch.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

using Strings = const char* const*;

constexpr std::string_view kPreload = "LD_PRELOAD=";

size_t count_of(Strings strings) {
  size_t count = 0;
  while (strings != nullptr && strings[count] != nullptr) ++count;
  return count;
}

// The LD_PRELOAD entry that has the overlay as well as the libraries in `others`.
Path preload_entry(std::string_view others) {
  const Path library = Path(scratch().root()).join(kLibraryName);
  Path entry(kPreload);
  entry.append(others);
  if (others.find(library.view()) == std::string_view::npos) {
    entry.append(others.empty() ? "" : ":").append(library.view());
  }
  return entry;
}

// Calls `use` with an environment that preloads the overlay, whatever the caller has removed.
template <typename Use>
long with_overlay(Strings environment, Use use) {
  const size_t count = count_of(environment);
  auto* kept = static_cast<const char**>(alloca((count + 2) * sizeof(char*)));
  const char** end = kept;
  std::string_view others;
  for (size_t i = 0; i < count; ++i) {
    if (std::string_view(environment[i]).starts_with(kPreload)) {
      others = environment[i] + kPreload.size();
    } else {
      *end++ = environment[i];
    }
  }
  const Path entry = preload_entry(others);
  end[0] = entry.c_str();
  end[1] = nullptr;
  return use(kept);
}

// system() and popen() start their shell inside libc, from the process's own environment.
void restore_own_environment() {
  const char* value = getenv("LD_PRELOAD");
  const std::string_view others = value != nullptr ? value : "";
  const Path entry = preload_entry(others);
  if (entry.view().substr(kPreload.size()) != others) {
    setenv("LD_PRELOAD", entry.c_str() + kPreload.size(), 1);
  }
}

// The "#!" line of a script.
class Interpreter {
 public:
  explicit Interpreter(const char* script) {
    const kernel::Descriptor file(kernel::open(script, O_RDONLY | O_NONBLOCK));
    kernel::call(SYS_read, file.get(), line_.data(), line_.size() - 1);
    std::string_view rest = line_.data();
    if (!rest.starts_with("#!") || kernel::access(Path(script), X_OK) != 0) return;
    rest = trim(rest.substr(2, rest.find('\n') - 2));
    const std::string_view program = rest.substr(0, rest.find_first_of(kBlanks));
    const std::string_view option = trim(rest.substr(program.size()));
    program_ = terminated(program);
    option_ = terminated(option);
  }

  const char* program() const { return program_; }
  const char* option() const { return option_; }

 private:
  static constexpr std::string_view kBlanks = " \t";

  static std::string_view trim(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    return text.substr(0, text.find_last_not_of(kBlanks) + 1);
  }

  const char* terminated(std::string_view word) {
    if (word.empty()) return nullptr;
    line_[word.data() + word.size() - line_.data()] = '\0';
    return word.data();
  }

  std::array<char, 256> line_{};
  const char* program_ = nullptr;
  const char* option_ = nullptr;
};

// Calls `use` with the arguments by which `program` runs `script`.
template <typename Use>
long with_script_arguments(const char* program, const char* option, const char* script,
                           Strings arguments, Use use) {
  const size_t count = count_of(arguments);
  auto* all = static_cast<const char**>(alloca((count + 4) * sizeof(char*)));
  const char** end = all;
  *end++ = program;
  if (option != nullptr) *end++ = option;
  *end++ = script;
  if (count > 1) end = std::copy(arguments + 1, arguments + count, end);
  *end = nullptr;
  return use(all);
}

// Calls `start(path, arguments)` for the program that the script sees at `name`. The kernel would
// give a new script its path in scratch as $0, and would miss an interpreter that is new too.
template <typename Start>
long start_program(const char* name, Strings arguments, Start start) {
  const Route route(Intent::kRead, AT_FDCWD, name, Follow::kAlways);
  if (route.error()) return route.error();
  if (!route.entry().diverted) return start(route.path(), arguments);
  const Interpreter interpreter(route.path());
  if (interpreter.program() == nullptr) return start(route.path(), arguments);
  return with_script_arguments(
      interpreter.program(), interpreter.option(), name, arguments, [&](Strings all) {
        return Route(Intent::kRead, AT_FDCWD, all[0], Follow::kAlways).run([&](const char* path) {
          return start(path, all);
        });
      });
}

// Calls `start(path)` for the first program of this name in PATH.
template <typename Start>
long search_path(const char* name, Start start) {
  const std::string_view file = name;
  if (file.empty() || file.find('/') != std::string_view::npos) return start(name);
  const char* variable = getenv("PATH");
  long result = -ENOENT;
  for (std::string_view rest = variable != nullptr ? variable : "/bin:/usr/bin"; !rest.empty();) {
    const std::string_view folder = take_until(rest, ':');
    const Path candidate = Path(folder.empty() ? "." : folder).join(file);
    const Route route(Intent::kRead, AT_FDCWD, candidate.c_str(), Follow::kAlways);
    if (route.entry().existence() != 0) continue;
    if (!route.entry().is_directory() && kernel::access(Path(route.path()), X_OK) == 0) {
      return start(candidate.c_str());
    }
    result = -EACCES;
  }
  return result;
}

long execute(const char* name, Strings arguments, Strings environment) {
  return with_overlay(environment, [&](Strings kept) {
    return start_program(name, arguments, [&](const char* path, Strings all) {
      return kernel::call(SYS_execve, path, all, kept);
    });
  });
}

// Calls `use` with the arguments of an execl-style call as an array, leaving `rest` after them.
template <typename Use>
int with_argument_list(const char* first, va_list& rest, Use use) {
  va_list counting;
  va_copy(counting, rest);
  size_t count = 0;
  for (const char* next = first; next != nullptr; next = va_arg(counting, const char*)) ++count;
  va_end(counting);
  auto* all = static_cast<const char**>(alloca((count + 1) * sizeof(char*)));
  all[0] = first;
  for (size_t i = 1; i <= count; ++i) all[i] = va_arg(rest, const char*);
  return use(all);
}

// Not inlined, and with no result on the stack, so that dlopen can end in a tail call.
[[gnu::noinline]] const char* locate_library(const char* name) {
  if (name == nullptr || std::string_view(name).find('/') == std::string_view::npos) return name;
  const Route route(Intent::kRead, AT_FDCWD, name, Follow::kAlways);
  if (!route.entry().diverted || std::string_view(name).starts_with('$')) return name;
  thread_local std::array<char, PATH_MAX + 1> location;
  // A deleted library is looked for in scratch, so that dlerror has something to say.
  const Path path = route.error() ? scratch().upper(route.entry().path.view()) : Path(route.path());
  location[path.view().copy(location.data(), PATH_MAX)] = '\0';
  return location.data();
}

}  // namespace

INTERPOSE(int, execve, (const char* name, Strings arguments, Strings environment)) {
  return to_libc(execute(name, arguments, environment));
}

INTERPOSE(int, execv, (const char* name, Strings arguments)) {
  return interposed_execve(name, arguments, environ);
}

INTERPOSE(int, execvpe, (const char* name, Strings arguments, Strings environment)) {
  return to_libc(search_path(name, [&](const char* path) {
    const long result = execute(path, arguments, environment);
    if (result != -ENOEXEC) return result;
    return with_script_arguments("/bin/sh", nullptr, path, arguments,
                                 [&](Strings all) { return execute(all[0], all, environment); });
  }));
}

INTERPOSE(int, execvp, (const char* name, Strings arguments)) {
  return interposed_execvpe(name, arguments, environ);
}

INTERPOSE(int, execveat,
          (int directory, const char* name, Strings arguments, Strings environment, int flags)) {
  return to_libc(with_overlay(environment, [&](Strings kept) {
    return Route(Intent::kRead, directory, name, follow_for(flags)).run([&](const char* path) {
      return kernel::call(SYS_execveat, directory, path, arguments, kept, flags);
    });
  }));
}

INTERPOSE(int, fexecve, (int descriptor, Strings arguments, Strings environment)) {
  return interposed_execveat(descriptor, "", arguments, environment, AT_EMPTY_PATH);
}

INTERPOSE(int, execl, (const char* name, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  with_argument_list(first, rest, [&](Strings all) { return interposed_execv(name, all); });
  va_end(rest);
  return -1;
}

INTERPOSE(int, execlp, (const char* name, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  with_argument_list(first, rest, [&](Strings all) { return interposed_execvp(name, all); });
  va_end(rest);
  return -1;
}

INTERPOSE(int, execle, (const char* name, const char* first, ...)) {
  va_list rest;
  va_start(rest, first);
  with_argument_list(first, rest, [&](Strings all) {
    return interposed_execve(name, all, va_arg(rest, Strings));
  });
  va_end(rest);
  return -1;
}

INTERPOSE(int, posix_spawn,
          (pid_t * child, const char* name, const posix_spawn_file_actions_t* actions,
           const posix_spawnattr_t* attributes, Strings arguments, Strings environment)) {
  return -with_overlay(environment, [&](Strings kept) {
    return start_program(name, arguments, [&](const char* path, Strings all) -> long {
      return -NEXT(posix_spawn)(child, path, actions, attributes, all, kept);
    });
  });
}

INTERPOSE(int, posix_spawnp,
          (pid_t * child, const char* name, const posix_spawn_file_actions_t* actions,
           const posix_spawnattr_t* attributes, Strings arguments, Strings environment)) {
  return -search_path(name, [&](const char* path) -> long {
    return -interposed_posix_spawn(child, path, actions, attributes, arguments, environment);
  });
}

// libc carries out file actions by itself, so their paths are routed as they are added.
INTERPOSE(int, posix_spawn_file_actions_addopen,
          (posix_spawn_file_actions_t * actions, int descriptor, const char* name, int flags,
           mode_t mode)) {
  return -Route(AT_FDCWD, name, flags).run([&](const char* path) {
    return -NEXT(posix_spawn_file_actions_addopen)(actions, descriptor, path, flags, mode);
  });
}

INTERPOSE(int, posix_spawn_file_actions_addchdir_np,
          (posix_spawn_file_actions_t * actions, const char* name)) {
  return -Route(Intent::kRead, AT_FDCWD, name, Follow::kAlways).run([&](const char* path) {
    return -NEXT(posix_spawn_file_actions_addchdir_np)(actions, path);
  });
}

INTERPOSE(int, system, (const char* command)) {
  restore_own_environment();
  return NEXT(system)(command);
}

INTERPOSE(FILE*, popen, (const char* command, const char* mode)) {
  restore_own_environment();
  return NEXT(popen)(command, mode);
}

// The loader finds RUNPATH and $ORIGIN by dlopen's return address, so this must be a tail call.
INTERPOSE(void*, dlopen, (const char* name, int flags)) {
  return NEXT(dlopen)(locate_library(name), flags);
}

}  // namespace tpuready::sandbox
