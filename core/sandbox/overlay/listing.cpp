#include "overlay/listing.h"

#include <algorithm>
#include <functional>
#include <map>
#include <new>

#include "overlay/kernel.h"
#include "overlay/scratch.h"

namespace tpuready::sandbox {
namespace {

using Names = std::map<std::string, Listed, std::less<>>;

int add_layer(const Path& directory, Names& names) {
  return kernel::for_each_entry(directory, [&](const dirent64& item) {
    const std::string_view name = item.d_name;
    if (!name.starts_with(kReservedPrefix) && !scratch().is_own_name(name)) {
      names.try_emplace(item.d_name, Listed{item.d_name, item.d_ino, item.d_type});
    }
    return 0;
  });
}

int unless_absent(int error) { return error == -ENOENT ? 0 : error; }

int merge_layers(const Entry& directory, Names& names) {
  if (directory.has_real) {
    if (const int error = add_layer(directory.real, names)) return error;
  }
  if (!directory.is_merged()) return 0;
  const Path upper = scratch().upper(directory.path.view());
  const int error = kernel::for_each_entry(Path(upper).join(kDeletedFolder), [&](const auto& item) {
    if (!kernel::is_dots(item.d_name)) names.erase(item.d_name);
    return 0;
  });
  if (unless_absent(error)) return error;

  Names written;
  if (const int error = unless_absent(add_layer(upper, written))) return error;
  for (const auto& [name, item] : written) {
    // A mirror of a real directory must not change that directory's inode number.
    const auto [place, is_new] = names.try_emplace(name, item);
    if (!is_new && place->second.type != DT_DIR) place->second = item;
  }
  return 0;
}

}  // namespace

int list_directory(const Entry& directory, std::vector<Listed>& listing) try {
  Names names;
  if (const int error = merge_layers(directory, names)) return error;
  listing.clear();
  for (auto& [name, item] : names) listing.push_back(std::move(item));
  return 0;
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

}  // namespace tpuready::sandbox
