// torch-tpu compiles on threads of its own and has no converter in Python, so this calls XLA's C++.
// Its hook admits only the versions whose layouts are restated here.
#include "plugin/mlir.h"

#include <dlfcn.h>

#include <array>
#include <memory>

#include "base/error.h"

namespace tpuready::plugin {
namespace {

struct Status {
  // A destructor has it returned through memory, as absl's is.
  ~Status() {}  // NOLINT(modernize-use-equals-default)
  bool ok() const { return representation == 1; }
  std::uintptr_t representation;
};

struct XlaComputation {
  std::int64_t unique_id = -1;
  std::array<std::uint64_t, 512> proto{};  // Ample room.
};

template <typename Signature>
Signature* xla_function(const char* name) {
  static void* const library = ::dlopen("libxla_base.so", RTLD_LAZY | RTLD_NOLOAD);
  void* function = library == nullptr ? nullptr : ::dlsym(library, name);
  if (function == nullptr) fail(Fault::kUnsupported, "it cannot read this framework's MLIR");
  return reinterpret_cast<Signature*>(function);
}

}  // namespace

std::string hlo_of_mlir(std::string_view mlir, bool tupled_arguments) {
  const auto construct =
      xla_function<void(void*, void*)>("_ZN3xla14HloModuleProtoC1EPN6google8protobuf5ArenaE");
  const auto destroy = xla_function<void(void*)>("_ZN3xla14HloModuleProtoD1Ev");
  const auto size_of = xla_function<std::size_t(void*)>("_ZNK3xla14HloModuleProto12ByteSizeLongEv");
  const auto serialize = xla_function<bool(void*, void*, int)>(
      "_ZNK6google8protobuf11MessageLite16SerializeToArrayEPvi");
  const auto convert = xla_function<Status(std::string_view, XlaComputation&, bool, bool)>(
      "_ZN3xla47ParseMlirModuleStringAndConvertToXlaComputationESt17basic_string_viewIcSt11char_"
      "traitsIcEERNS_14XlaComputationEbb");

  XlaComputation computation;
  construct(computation.proto.data(), nullptr);
  const std::unique_ptr<void, void (*)(void*)> proto(computation.proto.data(), destroy);
  require(convert(mlir, computation, tupled_arguments, false).ok(), "XLA cannot turn it into HLO");
  std::string hlo(size_of(proto.get()), '\0');
  require(serialize(proto.get(), hlo.data(), static_cast<int>(hlo.size())), "it is too large");
  return hlo;
}

}  // namespace tpuready::plugin
