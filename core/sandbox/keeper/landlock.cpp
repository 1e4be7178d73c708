#include "keeper/landlock.h"

#include <linux/landlock.h>

#include <cstdint>

#include "overlay/kernel.h"
#include "overlay/scratch.h"

namespace tpuready::sandbox {
namespace {

// Newer than the headers of the oldest supported distributions.
constexpr uint64_t kRefer = uint64_t{1} << 13;
constexpr uint64_t kTruncate = uint64_t{1} << 14;
constexpr uint64_t kScopeSignal = uint64_t{1} << 1;
constexpr long kReferVersion = 2;
constexpr long kTruncateVersion = 3;
constexpr long kScopeVersion = 6;

struct RulesetAttributes {
  uint64_t handled_access_fs;
  uint64_t handled_access_net;
  uint64_t scoped;
};

constexpr uint64_t kFileWrites = LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;
constexpr uint64_t kAllWrites = kFileWrites | kRefer | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                                LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                                LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                                LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                                LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM;

class Ruleset {
 public:
  explicit Ruleset(const RulesetAttributes& attributes)
      : handled_(attributes.handled_access_fs),
        rules_(kernel::call(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0)) {}

  // A place that is missing, or is a pipe, needs no rule.
  void allow(const Path& place) const {
    const kernel::Descriptor opened(kernel::open(place.c_str(), O_PATH));
    struct stat status {};
    if (kernel::call(SYS_fstat, opened.get(), &status) != 0) return;
    landlock_path_beneath_attr rule{};
    rule.allowed_access = handled_ & (S_ISDIR(status.st_mode) ? kAllWrites : kFileWrites);
    rule.parent_fd = opened.get();
    kernel::call(SYS_landlock_add_rule, rules_.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
  }

  // Rules cannot make exceptions, and /dev/shm may hold the user's files.
  void allow_devices() const {
    kernel::for_each_entry(Path("/dev"), [&](const dirent64& item) {
      const Path device = Path("/dev").join(item.d_name);
      if (!kernel::is_dots(item.d_name) && item.d_type != DT_LNK &&
          device.view() != kSharedMemory) {
        allow(device);
      }
      return 0;
    });
  }

  bool enforce() const { return kernel::call(SYS_landlock_restrict_self, rules_.get(), 0) == 0; }

 private:
  uint64_t handled_;
  kernel::Descriptor rules_;
};

}  // namespace

bool enforce_landlock() {
  const long version =
      kernel::call(SYS_landlock_create_ruleset, nullptr, 0L, LANDLOCK_CREATE_RULESET_VERSION);
  // The first version forbids every rename between directories, in scratch too.
  if (version < kReferVersion) return false;
  const Ruleset rules({version >= kTruncateVersion ? kAllWrites : kAllWrites & ~kTruncate, 0,
                       version >= kScopeVersion ? kScopeSignal : 0});
  rules.allow(scratch().root());
  rules.allow(scratch().upper(kSharedMemory));
  rules.allow(kernel::descriptor_link(STDOUT_FILENO));
  rules.allow(kernel::descriptor_link(STDERR_FILENO));
  for (std::string_view rest = scratch().passthrough_list(); !rest.empty();) {
    const std::string_view folder = take_until(rest, '\0');
    if (folder == "/dev") {
      rules.allow_devices();
    } else {
      rules.allow(Path(folder));
    }
  }
  return rules.enforce();
}

}  // namespace tpuready::sandbox
