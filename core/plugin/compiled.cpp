#include "plugin/compiled.h"

#include <numeric>
#include <protozero/pbf_writer.hpp>

#include "hlo/proto.h"

namespace tpuready::plugin {
namespace {

using hlo::Proto;

constexpr std::string_view kMemoryKind = "device";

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

}  // namespace

Compiled::Compiled(PJRT_Client& client, std::string_view format, std::string_view code,
                   std::string_view serialized_options)
    : options(serialized_options) {
  for (Proto proto(options); proto.next();) {
    if (proto.field() == 4) portable = proto.flag();
  }
  for (Proto build(field_of(options, 3)); build.next();) {
    if (build.field() == 4) replicas = build.integer();
    if (build.field() == 5) partitions = build.integer();
    if (build.field() == 9) device_ids = read_assignment(build.message());
    // JAX sends MLIR. Its hook puts the same program, as one core's HLO, in `fdo_profile`.
    if (build.field() == 14) hlo = build.bytes();
  }
  if (hlo.empty()) {
    if (format != "hlo") fail(Fault::kUnsupported, "it reads programs as HLO, not as {}", format);
    if (partitions > 1)
      fail(Fault::kUnsupported, "it does not partition torch_xla's SPMD programs");
    hlo = code;
  }
  if (device_ids.empty() && !portable) {
    device_ids.resize(replicas * partitions);
    std::iota(device_ids.begin(), device_ids.end(), 0);
  }

  signature = client.connection.ask<wire::Signature>(wire::Compile{0, hlo});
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
  message.add_message(1, hlo);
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
