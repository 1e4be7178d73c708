#include "plugin/compiled.h"

#include <numeric>
#include <protozero/pbf_writer.hpp>

#include "hlo/proto.h"
#include "plugin/mlir.h"

namespace tpuready::plugin {
namespace {

using hlo::Proto;

constexpr std::string_view kMemoryKind = "device";
constexpr std::uint32_t kOutputSharding = 12;  // In HloModuleProto.

std::string_view field_of(std::string_view message, std::uint32_t number) {
  for (Proto proto(message); proto.next();) {
    if (proto.field() == number) return proto.bytes();
  }
  return "";
}

Dims read_assignment(Proto proto) {
  std::vector<Dims> by_partition;
  while (proto.next()) {
    if (proto.field() == 3) read_fields(proto.message(), by_partition.emplace_back());
  }
  Dims ids;
  for (std::size_t replica = 0; !by_partition.empty() && replica < by_partition[0].size();
       ++replica) {
    for (const Dims& replicas : by_partition) ids.push_back(replicas.at(replica));
  }
  return ids;
}

std::vector<hlo::ShapePtr> shapes_of(const std::vector<wire::ArrayType>& arrays) {
  std::vector<hlo::ShapePtr> shapes;
  shapes.reserve(arrays.size());
  for (const auto& [type, dims] : arrays)
    shapes.push_back(array_shape(hlo::type_numbered(type), dims));
  return shapes;
}

// One core's module. Empty if XLA refuses the program's types.
std::string partitioned(std::string_view hlo, std::string_view options, std::int64_t devices) {
  const Partitioner partition = partitioner;
  if (partition == nullptr) fail(Fault::kUnsupported, "it cannot partition this program");
  // Only the tupling of arguments and the build options: a TPU's own flags mean nothing elsewhere.
  std::string portable_options;
  protozero::pbf_writer message(portable_options);
  for (Proto proto(options); proto.next();) {
    if (proto.field() == 2) message.add_bool(2, proto.flag());
    if (proto.field() == 3) message.add_message(3, std::string(proto.bytes()));
  }
  std::string dump;
  partition(
      hlo.data(), hlo.size(), portable_options.data(), portable_options.size(), devices,
      [](std::string* into, const char* bytes, std::size_t size) { into->assign(bytes, size); },
      &dump);
  return std::string(field_of(dump, 1));
}

}  // namespace

Compiled::Compiled(PJRT_Client& client, std::string_view format, std::string_view code,
                   std::string_view serialized_options)
    : options(serialized_options) {
  bool is_tupled = false, is_refused = false;
  for (Proto proto(options); proto.next();) {
    if (proto.field() == 2) is_tupled = proto.flag();
    if (proto.field() == 4) portable = proto.flag();
  }
  for (Proto build(field_of(options, 3)); build.next();) {
    if (build.field() == 4) replicas = build.integer();
    if (build.field() == 5) partitions = build.integer();
    if (build.field() == 9) device_ids = read_assignment(build.message());
    if (build.field() == 7 && build.flag())
      fail(Fault::kUnsupported, "it cannot choose shardings, as auto-sharding asks");
    // JAX sends MLIR. Its hook puts the same program, as one core's HLO, in `fdo_profile`.
    if (build.field() == 14) hlo = build.bytes();
  }
  // torch-tpu sends one core's program, whatever the number of partitions.
  if (hlo.empty() && format == "mlir") hlo = hlo_of_mlir(code, is_tupled);
  std::string one_core;
  if (hlo.empty()) {
    if (format != "hlo") fail(Fault::kUnsupported, "it reads programs as HLO, not as {}", format);
    hlo = code;
    if (partitions > 1) one_core = partitioned(hlo, options, replicas * partitions);
    is_refused = partitions > 1 && one_core.empty();
    output_sharding = field_of(one_core, kOutputSharding);
  }
  if (device_ids.empty() && !portable) {
    device_ids.resize(replicas * partitions);
    std::iota(device_ids.begin(), device_ids.end(), 0);
  }

  signature =
      client.connection.ask<wire::Signature>(wire::Compile{0, one_core.empty() ? hlo : one_core});
  // Only now, so that the rules can find the op at fault.
  require(!is_refused, "XLA's partitioner refuses its types");
  arguments = shapes_of(signature.arguments);
  results = shapes_of(signature.results);
  fingerprint = fmt::format("{:016x}", mix(signature.program, hash_text(options)));
  for (const hlo::ShapePtr& result : results) {
    result_types.push_back(to_pjrt(result->type));
    result_dims.insert(result_dims.end(), result->dims.begin(), result->dims.end());
    result_ranks.push_back(result->dims.size());
    memory_kinds.push_back(kMemoryKind.data());
    memory_kind_sizes.push_back(kMemoryKind.size());
  }
}

std::string Compiled::optimized_program() const {
  std::string bytes;
  protozero::pbf_writer message(bytes);
  // torch_xla needs only the shardings, and its XLA is too old to read the partitioner's module.
  std::string module = hlo;
  if (!output_sharding.empty())
    protozero::pbf_writer(module).add_message(kOutputSharding, output_sharding);
  message.add_message(1, module);
  {
    protozero::pbf_writer config(message, 2);
    const std::string_view program_shape = field_of(hlo, 4);
    config.add_message(1, program_shape.data(), program_shape.size());
    config.add_int64(4, replicas);
    config.add_int64(5, partitions);
    config.add_bool(7, partitions > 1);
  }
  return bytes;
}

std::string Compiled::serialized_assignment() const {
  std::string bytes;
  if (device_ids.empty()) return bytes;
  protozero::pbf_writer message(bytes);
  message.add_int64(1, replicas);
  message.add_int64(2, partitions);
  for (std::int64_t partition = 0; partition < partitions; ++partition) {
    protozero::pbf_writer devices(message, 3);
    for (std::int64_t replica = 0; replica < replicas; ++replica) {
      devices.add_int64(1, device_ids.at(replica * partitions + partition));
    }
  }
  return bytes;
}

}  // namespace tpuready::plugin
