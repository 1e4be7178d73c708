#pragma once

#include <array>
#include <charconv>
#include <climits>
#include <cstring>
#include <string_view>

namespace tpuready::sandbox {

// A path on the stack. The overlay runs inside allocators, signal handlers and the children of
// vfork, so it cannot use the heap. An absolute Path has no trailing slash; the root is empty.
class Path {
 public:
  Path() { text_[0] = '\0'; }
  explicit Path(std::string_view text) { assign(text); }
  Path(const Path& other) { *this = other; }
  Path& operator=(const Path& other) {
    if (this != &other) {
      assign(other.view());
      overflowed_ = other.overflowed_;
    }
    return *this;
  }

  Path& assign(std::string_view text) {
    size_ = 0;
    overflowed_ = false;
    return append(text);
  }

  // Text that does not fit turns the path into one that the kernel rejects as too long, never
  // into the name of another file.
  Path& append(std::string_view text) {
    if (size_ + text.size() >= PATH_MAX) {
      std::memset(text_.data(), '/', PATH_MAX);
      size_ = PATH_MAX;
      overflowed_ = true;
    } else if (!text.empty()) {
      std::memmove(text_.data() + size_, text.data(), text.size());
      size_ += text.size();
    }
    text_[size_] = '\0';
    return *this;
  }

  Path& append_number(long number) {
    std::array<char, 24> digits;
    return append({digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr});
  }

  Path& join(std::string_view name) { return append("/").append(name); }

  void clear() { assign(""); }

  // Lets `source(buffer, capacity)` write the text. It returns the length, or -errno.
  template <typename Source>
  int fill(Source source) {
    const long size = source(text_.data(), PATH_MAX - 1);
    size_ = size < 0 ? 0 : size;
    text_[size_] = '\0';
    overflowed_ = false;
    return size < 0 ? static_cast<int>(size) : 0;
  }

  std::string_view view() const { return {text_.data(), size_}; }
  std::string_view parent() const { return view().substr(0, view().rfind('/')); }
  std::string_view name() const { return view().substr(view().rfind('/') + 1); }
  const char* c_str() const { return size_ == 0 ? "/" : text_.data(); }
  bool overflowed() const { return overflowed_; }

 private:
  std::array<char, PATH_MAX + 1> text_;
  size_t size_ = 0;
  bool overflowed_ = false;
};

// Whether `path` is `folder` or lies beneath it.
inline bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

// Removes the text up to the first `separator` from `rest`, and returns it.
inline std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view first = rest.substr(0, rest.find(separator));
  rest.remove_prefix(first.size() == rest.size() ? first.size() : first.size() + 1);
  return first;
}

}  // namespace tpuready::sandbox
