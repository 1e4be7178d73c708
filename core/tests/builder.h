// Writes serialized HLO for tests.
#pragma once

#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

#include "device/lanes.h"
#include "device/machine.h"

namespace tpuready::testing {

using hlo::Type;

inline std::string integers(int field, const Dims& values) {
  std::string bytes;
  for (const std::int64_t value : values) protozero::pbf_writer(bytes).add_int64(field, value);
  return bytes;
}

inline std::string nested(int field, const std::string& content) {
  std::string bytes;
  protozero::pbf_writer(bytes).add_bytes(field, content);
  return bytes;
}

inline std::string shape(Type type, const Dims& dims = {}) {
  return integers(2, {static_cast<int>(type)}) + integers(3, dims);
}

inline std::string f32(const Dims& dims = {}) { return shape(Type::kF32, dims); }

inline std::string along(const Dims& axes) { return integers(14, axes); }
inline std::string calling(std::int64_t computation) { return integers(38, {computation}); }

class Builder {
 public:
  explicit Builder(std::int64_t first_id = 1) : next_id_(first_id) {}

  std::int64_t add(const std::string& opcode, const std::string& result, const Dims& operands = {},
                   const std::string& attributes = "") {
    instructions_ += nested(2, nested(2, opcode) + nested(3, result) + integers(35, {next_id_}) +
                                   integers(36, operands) + attributes);
    return next_id_++;
  }

  std::int64_t parameter(const std::string& result) {
    return add("parameter", result, {}, integers(9, {parameters_++}));
  }

  std::int64_t constant(float value) {
    const std::string bytes(reinterpret_cast<const char*>(&value), sizeof value);
    return add("constant", f32(), {}, nested(8, nested(1, f32()) + nested(8, bytes)));
  }

  // Ends a computation, whose root is the last instruction, and gives its id.
  std::int64_t close() {
    computations_ +=
        nested(3, instructions_ + integers(5, {next_id_}) + integers(6, {next_id_ - 1}));
    instructions_.clear();
    parameters_ = 0;
    return next_id_++;
  }

  std::int64_t reducer(const std::string& opcode) {
    const std::int64_t left = parameter(f32());
    add(opcode, f32(), {left, parameter(f32())});
    return close();
  }

  std::string module() {
    const std::int64_t entry = close();
    return computations_ + integers(6, {entry});
  }

  device::ProgramPtr program() { return std::make_shared<device::Program>(module()); }

 private:
  std::string instructions_, computations_;
  std::int64_t next_id_, parameters_ = 0;
};

inline device::ValuePtr floats(const Dims& dims, double value) {
  const auto shape = hlo::array_shape(Type::kF32, dims);
  return known(device::array_of(shape, std::vector<double>(shape->count, value)));
}

// An all-reduce of one f32[size], over `groups` or else all cores.
inline device::ProgramPtr all_reduce(std::int64_t size, const std::vector<Dims>& groups = {}) {
  Builder builder;
  std::string attributes = calling(builder.reducer("add"));
  for (const Dims& group : groups) attributes += nested(49, integers(1, group));
  builder.add("all-reduce", f32({size}), {builder.parameter(f32({size}))}, attributes);
  return builder.program();
}

// Launches as one replica of `cores`, runs what can run, and gives the first result's slot.
inline device::SlotPtr launch(device::Machine& machine, const Dims& cores, std::int64_t core,
                              const device::ProgramPtr& program, const device::Values& arguments) {
  device::Launch launch;
  launch.program = program;
  launch.assignment = std::make_shared<device::Assignment>(device::Assignment{1, cores});
  for (const auto& value : arguments) {
    launch.arguments.push_back(std::make_shared<device::Slot>(device::Slot{value}));
  }
  launch.results.resize(program->results().size());
  for (auto& slot : launch.results) slot = std::make_shared<device::Slot>();
  device::SlotPtr first = launch.results.at(0);
  machine.enqueue(core, std::move(launch));
  while (machine.run()) continue;
  return first;
}

inline device::ValuePtr run(const device::ProgramPtr& program, const device::Values& arguments) {
  device::Machine machine(1, {});
  return launch(machine, {0}, 0, program, arguments)->value;
}

inline std::vector<double> numbers(const device::ValuePtr& value, Hash seed = 0) {
  return device::load_all<double>(materialize(*value, seed));
}

}  // namespace tpuready::testing
