#pragma once

#include "plugin/api.h"

namespace tpuready::plugin {

// A hook that has XLA partition a module. It calls `keep` with an HloProto, or ends the process.
using Partitioner = void (*)(const char* hlo, std::size_t hlo_size, const char* options,
                             std::size_t options_size, std::int64_t devices,
                             void (*keep)(std::string* into, const char* bytes, std::size_t size),
                             std::string* into);
inline std::atomic<Partitioner> partitioner = nullptr;

// Hooks that tell tpuready which line of the script has compiled a program, or reads a buffer.
using Observer = void (*)(std::uint64_t id);
inline std::atomic<Observer> on_compile = nullptr, on_read = nullptr;

// What the plugin keeps of a program. Field numbers in compiled.cpp are those of XLA's
// compile_options.proto and xla.proto.
struct Compiled {
  Compiled(PJRT_Client& client, std::string_view format, std::string_view code,
           std::string_view options);

  // An HloModuleProtoWithConfig. Frameworks read shardings and layouts back from it.
  std::string optimized_program() const;

  // A DeviceAssignmentProto.
  std::string serialized_assignment() const;

  std::string hlo, options;
  std::string output_sharding;  // Of a program that came unpartitioned, as `hlo` then stays.
  std::int64_t replicas = 1, partitions = 1;
  bool portable = false;  // Runs on whichever one device a launch names.
  Dims device_ids;        // Replica-major.
  wire::Signature signature;
  std::vector<hlo::ShapePtr> arguments, results;

  // The same facts, in the forms that PJRT's getters hand out.
  std::string fingerprint;
  std::vector<PJRT_Buffer_Type> result_types;
  Dims result_dims;
  std::vector<std::size_t> result_ranks, memory_kind_sizes;
  std::vector<const char*> memory_kinds;
};

}  // namespace tpuready::plugin
