#pragma once

#include <string>
#include <string_view>

namespace tpuready::plugin {

// An HloModuleProto, made by the converter in torch-tpu's own copy of XLA.
std::string hlo_of_mlir(std::string_view mlir, bool tupled_arguments);

}  // namespace tpuready::plugin
